import { defineConfig } from "vitest/config"

const onPostgres = process.env.TEST_STORE === "postgres"

export default defineConfig(({ mode }) => ({
  plugins: [
    {
      name: "sql-as-text",
      transform: (code, id) => (id.endsWith(".sql") ? `export default ${JSON.stringify(code)}` : null),
    },
  ],
  test: {
    include: ["test/**/*.test.ts"],
    exclude: [
      ...(onPostgres ? [] : ["test/postgres/**"]),
      ...(mode === "extra" ? [] : ["test/browser/**", "test/package/**", "test/clients/**", "test/prometheus/**"]),
    ],
    globalSetup: ["test/support/build.ts", ...(onPostgres ? ["test/support/postgres.ts"] : [])],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 2,
  },
}))
