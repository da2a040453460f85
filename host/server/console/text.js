// Makes text say all that it holds: nothing in it may hide, or reorder its neighbours.

const UNSEEN = /((?:(?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]){1,64})/u;
/** Past this many marks in one text, the rest is spelled out in one piece. */
const MARKS_MAX = 200;

/** @param {string} run */
function spelled(run) {
  return Array.from(run, (letter) => `U+${letter.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`).join(' ');
}

/** @param {string} text @returns {(Node | string)[]} */
export function visible(text) {
  const parts = text.split(UNSEEN);
  const marked = parts.slice(0, 2 * MARKS_MAX).map((part, index) => {
    if (index % 2 === 0) return part;
    const mark = document.createElement('span');
    mark.className = 'unseen';
    mark.title = 'Invisible, or changes the direction of text';
    mark.textContent = spelled(part);
    return mark;
  });
  return [...marked, parts.slice(2 * MARKS_MAX).map((part, index) => (index % 2 ? `⟨${spelled(part)}⟩` : part)).join('')];
}

/** @param {string} text */
export function hasUnseen(text) {
  return UNSEEN.test(text);
}
