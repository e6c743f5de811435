# From the repository's root: docker build --file deploy/Dockerfile --tag otelbridge:0.1.0 .
FROM python:3.15.1-slim-trixie

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir "/source[sidecar,demo]" \
 && useradd --uid 10001 --create-home otelbridge \
 && install --directory --owner otelbridge --mode 700 /var/lib/otelbridge

USER 10001
ENV OTELBRIDGE_DATA_DIR=/var/lib/otelbridge PYTHONUNBUFFERED=1
EXPOSE 1984
ENTRYPOINT ["otelbridge"]
CMD ["serve", "--host", "0.0.0.0"]
