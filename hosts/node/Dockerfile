# Build from the top of the repository: docker build -f hosts/node/Dockerfile -t spendgate .
FROM node:26-slim AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN node esbuild.config.mjs && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:26-slim
WORKDIR /app
COPY --from=build /src/package.json /src/LICENSE ./
COPY --from=build /src/node_modules node_modules
COPY --from=build /src/dist/bin dist/bin
COPY --from=build /src/dist/web dist/web
RUN ln -s /app/dist/bin/spendgate.js /usr/local/bin/spendgate && mkdir -m 700 /data && chown 1000:1000 /data
# The image's `node` user, by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
ENV SPENDGATE_DATA=/data
VOLUME /data
EXPOSE 43123
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:43123/ready').then(({ ok }) => process.exit(ok ? 0 : 1))"]
# No shell stands between, so SIGTERM reaches the server. An image cannot set how long Docker waits: give --stop-timeout 45.
CMD ["spendgate", "serve", "--host", "0.0.0.0", "--port", "43123"]
