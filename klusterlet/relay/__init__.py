"""The optional way in to clusters that cannot be dialled. To the controller it is only a `proxy-url`."""
