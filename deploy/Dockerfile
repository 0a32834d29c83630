# From the repository's root: docker build --file deploy/Dockerfile --tag beliefwax .
FROM python:3.12-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/beliefwax \
 && /opt/beliefwax/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[serve,distill]'

FROM python:3.12-slim-bookworm
# A new named volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home beliefwax \
 && install --directory --owner 10001 --group 10001 /data
COPY --from=build /opt/beliefwax /opt/beliefwax
ENV PATH=/opt/beliefwax/bin:$PATH BELIEFWAX_STORE=/data/store
USER 10001:10001
WORKDIR /data
EXPOSE 8642
# No shell in between: SIGTERM must reach the flow, which then checkpoints.
ENTRYPOINT ["beliefwax"]
CMD ["--help"]
