# From the repository's root: docker build -f deploy/Dockerfile -t enforcer .
ARG PYTHON_IMAGE=python:3.13.5-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
RUN python -m venv --without-pip /opt/enforcer
COPY . /source
RUN pip --python /opt/enforcer/bin/python install --no-cache-dir '/source[all]'

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/enforcer /opt/enforcer
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin enforcer \
    && install -d -o 10001 -g 0 -m 0770 /var/lib/enforcer
ENV PATH=/opt/enforcer/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    ENFORCER_LISTEN=0.0.0.0:9464 \
    ENFORCER_STATE_DIR=/var/lib/enforcer
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
VOLUME /var/lib/enforcer
EXPOSE 9464
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/healthz', timeout=4)"]
ENTRYPOINT ["enforcer"]
CMD ["run", "/contracts"]
