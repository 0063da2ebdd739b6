# From the repository's root: docker build -f deploy/Dockerfile -t flight-recorder .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md requirements/dev.txt ./
COPY proto proto
COPY instrumentation instrumentation
COPY processor processor
RUN python -m venv /opt/flight-recorder \
 && /opt/flight-recorder/bin/pip install --no-cache-dir --constraint dev.txt ".[postgres,s3,timestamp]"

FROM python:3.12-slim
RUN groupadd --gid 10001 recorder \
 && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin recorder \
 && install -d -o 10001 -g 10001 -m 0700 /var/lib/flight-recorder
COPY --from=build /opt/flight-recorder /opt/flight-recorder
# One level below the volume, so that the recorder creates the folder itself, and keeps it private.
ENV FLIGHT_RECORDER_DATA=/var/lib/flight-recorder/data \
    PATH=/opt/flight-recorder/bin:$PATH
USER 10001:10001
VOLUME /var/lib/flight-recorder
EXPOSE 4317 4318
HEALTHCHECK --interval=10s --start-period=30s CMD flight-recorder ready || exit 1
ENTRYPOINT ["flight-recorder"]
CMD ["serve", "--grpc", "0.0.0.0:4317", "--http", "0.0.0.0:4318"]
