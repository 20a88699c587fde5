/** The settings that most MCP clients take for a remote server. */
export const mcpSnippet = (origin: string, key: string): string =>
  JSON.stringify(
    { mcpServers: { spendgate: { type: "http", url: `${origin}/mcp`, headers: { Authorization: `Bearer ${key}` } } } },
    null,
    2,
  )
