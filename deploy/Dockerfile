# One image for the coordinator and the nodes. Build it from the repository's root:
#   docker build --file deploy/Dockerfile --tag flpadpm .
# With no network, add: --build-context wheels=DIR --build-arg PIP_NO_INDEX=1
ARG BASE=python:3.11-slim-bookworm

FROM scratch AS wheels

FROM ${BASE}
ARG PIP_NO_INDEX=0
ARG PIP_FIND_LINKS=/wheels
ARG PIP_NO_CACHE_DIR=1
ARG PIP_DISABLE_PIP_VERSION_CHECK=1
# torch asks for the user's name and a place for its caches, under whatever id it is run as.
ENV PATH=/opt/flpadpm/bin:$PATH USER=flpadpm HOME=/tmp \
    FLPADPM_STATE=/state FLPADPM_FEDERATION=/federation FLPADPM_DATA=/data \
    FLPADPM_LISTEN=0.0.0.0:50051
# A new volume takes the owner and the mode of the folder that it is mounted on.
RUN python3 -m venv /opt/flpadpm \
 && useradd --uid 10001 --user-group --home-dir /tmp --shell /usr/sbin/nologin flpadpm \
 && install --directory --owner flpadpm --group flpadpm --mode 700 /state /federation /data /lists

# torch comes first and alone, since PyPI's own build brings several GB of CUDA.
COPY pyproject.toml constraints.txt /source/
RUN --mount=type=bind,from=wheels,target=/wheels cd /source \
 && python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' > requirements.txt \
 && pip install --constraint constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch \
 && pip install --constraint constraints.txt --requirement requirements.txt

COPY . /source/
RUN --mount=type=bind,from=wheels,target=/wheels pip install --no-deps /source && pip check

USER 10001:10001
HEALTHCHECK --interval=30s --timeout=20s --start-period=2m \
    CMD institution_node doctor --health || coordinator status --health
CMD ["institution_node", "serve"]
