# The tool image that the `agent` profile uses when the engine has it. Build it with `./dev image`.
# BASE is any Debian-family image with Python 3.
ARG BASE=python:3.12-slim
FROM ${BASE}

LABEL org.opencontainers.image.title="python-sandbox" \
      org.opencontainers.image.description="Python and everyday tools for sandboxed agents"

USER 0
COPY furnish /tmp/furnish
RUN sh /tmp/furnish && rm /tmp/furnish

# No VOLUME, ENTRYPOINT or HEALTHCHECK: a volume has no size limit, and the other two run code
# that the sandbox's supervisor does not see.
ENV LANG=C.UTF-8 PYTHONUNBUFFERED=1 HOME=/workspace
USER 10001:10001
WORKDIR /workspace
CMD ["python3"]
