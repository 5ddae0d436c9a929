# One image for every role. From the repository's root:
#   docker build --file deploy/Dockerfile --tag rarefed:0.1.0 .
ARG BASE=python:3.14.8-slim-bookworm

FROM ${BASE} AS build
ENV PATH=/opt/rarefed/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
RUN python -m venv /opt/rarefed

# An empty TORCH_INDEX gives pip's default build of torch, which on Linux is the CUDA one.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt pyproject.toml ./
RUN pip install --constraint constraints.txt --no-deps ${TORCH_INDEX:+--index-url $TORCH_INDEX} torch
RUN python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
extras = project["optional-dependencies"]; \
print(*project["dependencies"], *extras["demo"], *extras["onnx"], sep="\n")' > requirements.txt \
    && pip install --constraint constraints.txt --requirement requirements.txt

# Apart from the libraries, so that a change to the code rebuilds only a small layer.
FROM build AS package
COPY . .
RUN pip install --no-deps --root /package .

FROM ${BASE}
# A new volume takes the owner of the folder that it is mounted on, so no container needs root.
RUN groupadd --gid 10001 rarefed \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp rarefed \
    && install -d -o 10001 -g 10001 /state /results /volume \
        /volumes/authority /volumes/coordinator /volumes/operator \
        $(seq --format /volumes/hospital-%02g 10)
COPY --from=build /opt/rarefed /opt/rarefed
COPY --from=package /package/opt/rarefed /opt/rarefed
# HOME and USER let libraries find a cache folder under any uid, with only /tmp writable.
ENV PATH=/opt/rarefed/bin:$PATH PYTHONUNBUFFERED=1 HOME=/tmp USER=rarefed
USER 10001:10001
ENTRYPOINT ["rarefed"]
CMD ["--help"]
