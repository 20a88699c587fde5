/**
 * The same as `{ ...base, ...more }`, for objects that are made on every request. When a literal begins with a spread
 * and then adds a field, Node 20 gives each object a shape of its own: forty times slower to make, and slow to read.
 */
export const merged = <A extends object, const B extends object>(base: A, more: B) =>
  ({ __proto__: Object.prototype, ...base, ...more }) as A & B
