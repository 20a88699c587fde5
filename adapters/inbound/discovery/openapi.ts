import * as HttpApi from "@effect/platform/HttpApi"
import * as HttpApiEndpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import * as OpenApi from "@effect/platform/OpenApi"
import * as JSONSchema from "effect/JSONSchema"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as SchemaAST from "effect/SchemaAST"
import { API_VERSION, ErrorReply } from "../../wire/common.ts"
import type { Endpoint } from "../../wire/endpoint.ts"

const KEY = [{ bearer: [] }]

const FAILURE = {
  description: "An error, with a message that names the cause.",
  content: { "application/json": { schema: { $ref: "#/components/schemas/Error" } } },
}

/** Annotating a schema drops its identifier, so the identifier is given again beside the status. */
const replyOf = ({ reply, contentType, status = 200 }: Endpoint): Schema.Schema.Any => {
  const schema: Schema.Schema.Any =
    contentType === undefined ? (reply ?? Schema.Void) : HttpApiSchema.Text({ contentType })
  const identifier = Option.getOrUndefined(SchemaAST.getIdentifierAnnotation(schema.ast))
  return schema.annotations({ ...HttpApiSchema.annotations({ status }), ...(identifier && { identifier }) })
}

const declare = (endpoint: Endpoint): HttpApiEndpoint.HttpApiEndpoint.Any => {
  const { id, method, path, summary, access, query, body } = endpoint
  // The endpoints are only known at run time here, so their types cannot be carried through the builder.
  let declared = HttpApiEndpoint.make(method)(id, path).addSuccess(replyOf(endpoint))

  if (path.includes(":id")) declared = declared.setPath(Schema.Struct({ id: Schema.String })) as never
  if (query) declared = declared.setUrlParams(query as never) as never
  if (body) declared = declared.setPayload(body as never) as never
  return declared.annotate(OpenApi.Summary, summary).annotate(OpenApi.Transform, (operation) => {
    // The platform's own decoding error is not what these routes send.
    const { 400: _, ...responses } = operation.responses
    const security = access === "public" ? [{}, ...KEY] : KEY
    return {
      ...operation,
      operationId: id,
      security,
      "x-access": access,
      responses: { ...responses, default: FAILURE },
    }
  })
}

/** The routes as an `HttpApi`, and from that as OpenAPI. */
export const openApiFor = (endpoints: ReadonlyArray<Endpoint>) => {
  const groupOf = (access: Endpoint["access"]) =>
    endpoints
      .filter((endpoint) => endpoint.access === access)
      .reduce((group, endpoint) => group.add(declare(endpoint)) as typeof group, HttpApiGroup.make(access))
  const { components, ...document } = OpenApi.fromApi(
    HttpApi.make("spendgate").add(groupOf("public")).add(groupOf("agent")).add(groupOf("owner")),
  )
  const { HttpApiDecodeError: _error, Issue: _issue, PropertyKey: _key, ...schemas } = components.schemas
  const error = JSONSchema.fromAST(ErrorReply.ast, { definitions: {}, topLevelReferenceStrategy: "skip" })
  const whole = {
    ...document,
    info: { title: "SpendGate", version: API_VERSION, description: "The spend gate for AI agents." },
    components: {
      schemas: { ...schemas, Error: error },
      securitySchemes: { bearer: { type: "http", scheme: "bearer" } },
    },
  }
  // Effect gives every "any value" the same $id, which validators refuse as a duplicate.
  return JSON.parse(JSON.stringify(whole, (name, value) => (name === "$id" ? undefined : value))) as object
}
