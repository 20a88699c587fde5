/** Text that is safe on a terminal: no escape sequence, line break or change of direction survives. */
export const printable = (text: string): string =>
  text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, (char) => (/\s/.test(char) ? " " : "\uFFFD"))
