// Changing a part of the page in place, so that a selection, the focus and a click in it last.

/**
 * Gives `old` the children of `fresh`, and keeps every node that can be kept.
 * @param {Node} old
 * @param {Node} fresh Its nodes may be moved into `old`.
 */
export function morph(old, fresh) {
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  news.forEach((node, index) => {
    const known = olds[index];
    if (!known) old.appendChild(node);
    else if (known.nodeName !== node.nodeName) known.replaceWith(node);
    else if (known instanceof CharacterData) morphText(known, node.textContent ?? "");
    else if (known instanceof Element && node instanceof Element) morphElement(known, node);
  });
  for (const node of olds.slice(news.length)) node.remove();
}

/**
 * @param {CharacterData} old
 * @param {string} text
 */
function morphText(old, text) {
  const known = old.data;
  if (known === text) return;
  let same = 0;
  while (same < known.length && known[same] === text[same]) same++;
  old.replaceData(same, known.length - same, text.slice(same));
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphElement(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  morph(old, fresh);
}
