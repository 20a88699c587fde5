import { logUpstreamFailure } from "../../../core/telemetry/failures.ts"
import type { Fields } from "../../../core/telemetry/monitor.ts"
import type { ToolServerFailed, ToolUpstream } from "../../../ports/tools.ts"

/** A server's own error may quote the arguments, so only its code is logged. */
export const logFailure = ({ name }: ToolUpstream, { message, refusal }: ToolServerFailed, about: Fields) =>
  logUpstreamFailure(
    { kind: "tool", name },
    refusal === undefined ? message : `The tool server "${name}" answered with error ${refusal.code}.`,
    about,
  )
