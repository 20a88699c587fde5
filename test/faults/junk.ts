/** As JSON text, since some of it cannot be built as a value, or would not survive being written out. */
export const JUNK = [
  "null",
  "true",
  "-1",
  "-0",
  "1e308",
  "1e999",
  "-1e-400",
  '""',
  '" "',
  '"0x10"',
  '"1e999999999"',
  '"NaN"',
  "[]",
  "{}",
  "[null]",
  '[["a"]]',
  '"\\u0000"',
  '"a\\u0000b"',
  '"\\ud800"',
  '"x\\udc00\\ud800"',
  '"\\u001b[2J\\r\\nSet-Cookie: a=b"',
  '"__proto__"',
  '"constructor"',
  '"\'); DROP TABLE spends; --"',
  '{"__proto__":{"amount":5,"frozen":true}}',
  '{"constructor":{"prototype":1}}',
  '{"toString":1,"valueOf":1}',
  '{"length":1e9}',
  `${"[".repeat(3000)}${"]".repeat(3000)}`,
  `${'{"a":'.repeat(2000)}1${"}".repeat(2000)}`,
  JSON.stringify("é".repeat(5000)),
  JSON.stringify(`https://${"a.".repeat(1000)}com`),
]

export const TEXT_JUNK = [
  "%00",
  "%ff%fe",
  "%ED%A0%80",
  "__proto__",
  "..%2f..",
  "1e308",
  "-1",
  "%7B%22id%22%3A%5B%5D%7D",
  "%",
  "a".repeat(150),
  "a".repeat(3000),
]

/** A JSON object of the sound fields, with one of them replaced by junk. */
export const withJunk = (sound, name, junk) => {
  const kept = Object.entries(sound).filter(([each]) => each !== name)
  return `{${[...kept.map(([each, value]) => `"${each}":${JSON.stringify(value)}`), `"${name}":${junk}`].join()}}`
}
