// Builds elements. Strings only ever become text nodes and attribute values.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith('on')) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...children.flat(Infinity).filter(child => child !== false && child != null && child !== ''));
  return element;
}

// h makes an HTML element from "tag.class.class".
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split('.').filter(Boolean);
  const element = fill(document.createElement(tag), attributes, children);
  if (classes.length) element.classList.add(...classes);
  return element;
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

const handlers = ['onclick', 'oninput', 'onsubmit', 'onkeydown', 'onpointermove', 'onpointerleave', 'onblur'];

// patch makes an element's children like the wanted ones, keeping the nodes that it can. So a refresh
// leaves alone the focus, the selection and what has been typed. Nodes with different data-key never match.
export function patch(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((next, i) => {
    const node = present[i];
    if (!node) parent.append(next);
    else if (node.nodeName !== next.nodeName || node.dataset?.key !== next.dataset?.key) node.replaceWith(next);
    else if (node.nodeType !== Node.TEXT_NODE) update(node, next);
    else if (node.data !== next.data) node.data = next.data;
  });
  present.slice(wanted.length).forEach(node => node.remove());
}

function update(element, next) {
  for (const name of element.getAttributeNames()) if (!next.hasAttribute(name)) element.removeAttribute(name);
  for (const {name, value} of next.attributes) if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  for (const name of handlers) element[name] = next[name];
  patch(element, [...next.childNodes]);
}
