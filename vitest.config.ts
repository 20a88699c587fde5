import { defineConfig } from "vitest/config"

export default defineConfig(({ mode }) => ({
  plugins: [
    {
      name: "sql-as-text",
      transform: (code, id) => (id.endsWith(".sql") ? `export default ${JSON.stringify(code)}` : null),
    },
  ],
  test: {
    include: ["test/**/*.test.ts"],
    exclude: mode === "extra" ? [] : ["test/browser/**", "test/package/**", "test/clients/**"],
    globalSetup: "test/support/build.ts",
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 2,
  },
}))
