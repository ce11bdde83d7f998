FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY klusterlet klusterlet
RUN rm -r klusterlet/sandbox \
    && python -m venv --without-pip /opt/klusterlet \
    && pip --python /opt/klusterlet/bin/python install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
COPY --from=build /opt/klusterlet /opt/klusterlet
ENV PATH=/opt/klusterlet/bin:$PATH
USER 10001:10001
ENTRYPOINT ["klusterlet"]
CMD ["run", "--listen=:8443"]
