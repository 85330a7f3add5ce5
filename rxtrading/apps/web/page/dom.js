// Whatever comes from a file reaches the page as a text node, never as markup.

export const byId = (id) => document.getElementById(id);
export const copyOf = (id) => document.importNode(byId(id).content, true);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
