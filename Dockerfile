# The proxy: docker run -p 127.0.0.1:6433:6433 -p 127.0.0.1:6434:6434 IMAGE http://QDRANT:6333
FROM python:3.14-slim
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir /source && rm -r /source \
    && useradd --system --uid 10001 eigentrim && install -d -m 700 -o eigentrim /recordings
USER 10001
EXPOSE 6433 6434
HEALTHCHECK --interval=10s CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:6433/readyz', timeout=5)"]
# Inside a container, loopback is out of reach; what is published is chosen with -p.
ENTRYPOINT ["eigentrim", "serve", "--listen", "0.0.0.0:6433", "--listen-grpc", "0.0.0.0:6434"]
