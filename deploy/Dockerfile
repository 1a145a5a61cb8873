# From the repository's root: docker build -f deploy/Dockerfile -t runwarden .
# `./dev image` makes an image of the same layout with no container engine.

FROM rust:1.95-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
RUN deploy/build-static.sh /runwarden --release

# The binary is also copied into each engine's image to run Stacks, so it is statically linked.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /runwarden /runwarden
USER 65532:65532
EXPOSE 8081
ENTRYPOINT ["/runwarden"]
CMD ["operator"]
