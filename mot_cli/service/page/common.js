// Elements are only ever made from nodes and plain text, so no name can become markup.

export const find = selector => document.querySelector(selector);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Leaves children that would be the same alone, so that a selection or a screen reader's place survives. */
export function show(parent, children) {
  const same = children.length === parent.childNodes.length && children.every((each, at) => each.isEqualNode(parent.childNodes[at]));
  if (!same) parent.replaceChildren(...children);
}

export const address = (path, query = {}) => `api/${path}?${new URLSearchParams(query)}`;
export const pause = seconds => new Promise(resolve => setTimeout(resolve, 1000 * seconds));

export async function request(path, query, options = {}) {
  const answer = await fetch(address(path, query), { signal: AbortSignal.timeout(30000), ...options });
  if (answer.ok) return answer;
  const said = await answer.json().catch(() => ({ error: answer.statusText }));
  throw Object.assign(new Error(said.error), { status: answer.status });
}

export const ask = async (...words) => (await request(...words)).json();
export const figure = value => value.toLocaleString(undefined, { maximumFractionDigits: 1 });
export const figures = values => Object.entries(values).map(([name, value]) => `${name} ${figure(value)}`).join(" · ");
