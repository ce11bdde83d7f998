"""From a Klusterlet and a few facts to the list of objects that should exist. Pure: the same input, the same bytes."""
