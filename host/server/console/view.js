// What happens while a page waits for the server, and when the server says no.

/** @import { Child } from './types.js' */
import { fill, h } from './dom.js';
import { sentence } from './format.js';

/** @param {unknown} error */
export const causeOf = (error) => sentence(error instanceof Error ? error.message : String(error));

/** @param {'bad' | 'warn' | 'good' | 'plain'} tone @param {Child[]} children */
export function notice(tone, ...children) {
  return h('div', { class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : 'status' }, children);
}

/** Fills `element` with what `make` gives, unless it has been asked for something newer. @param {HTMLElement} element @param {() => Child | Promise<Child>} make */
export async function show(element, make) {
  const render = (element.dataset.render = String(Number(element.dataset.render ?? 0) + 1));
  element.ariaBusy = 'true';
  const content = await Promise.resolve().then(make).catch((error) => notice('bad', causeOf(error)));
  if (element.dataset.render !== render) return;
  fill(element, content);
  element.ariaBusy = null;
}

/** A part of a page that loads, or fails, by itself. @param {() => Child | Promise<Child>} make */
export function later(make) {
  const element = h('div', { class: 'stack' });
  void show(element, make);
  return element;
}

/** @param {'bad' | 'good'} tone @param {string} text */
export function toast(tone, text) {
  const close = () => element.remove();
  const element = notice(tone, h('span', {}, text), h('button', { class: 'quiet', 'aria-label': 'Dismiss', onclick: close }, '×'));
  fill(document.querySelector('.toasts') ?? document.body.appendChild(h('div', { class: 'toasts' })), element);
  if (tone === 'good') setTimeout(close, 6000);
}

/** Does one thing at a time, and says so if it fails. @param {HTMLButtonElement} button @param {() => unknown} work */
async function busy(button, work) {
  if (button.ariaBusy) return;
  button.ariaBusy = 'true';
  await Promise.resolve().then(work).catch((error) => toast('bad', causeOf(error)));
  button.ariaBusy = null;
}

/** @param {string} label @param {() => unknown} work @param {string} [kind] */
export function action(label, work, kind) {
  /** @type {HTMLButtonElement} */
  const button = h('button', { type: 'button', class: kind, onclick: () => busy(button, work) }, label);
  return button;
}

/** @param {string} label @param {(values: Record<string, string>) => unknown} work @param {Child[]} fields */
export function form(label, work, ...fields) {
  const button = h('button', { class: 'primary' }, label);
  const element = h('form', { class: 'fields' }, fields, h('div', { class: 'actions' }, button));
  element.addEventListener('submit', (event) => {
    event.preventDefault();
    void busy(button, () => work(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)]))));
  });
  return element;
}

/** @param {string} title @param {Child} body @param {string} yes @returns {Promise<boolean>} */
export function confirmed(title, body, yes) {
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-label': title },
    h('h2', {}, title),
    h('div', { class: 'stack' }, body),
    h('div', { class: 'actions' },
      h('button', { autofocus: true, onclick: () => dialog.close() }, 'Cancel'),
      h('button', { class: 'primary', onclick: () => dialog.close('yes') }, yes)));
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => {
    dialog.remove();
    resolve(dialog.returnValue === 'yes');
  }));
}

/** A `details` whose content is made when it is first opened. @param {Child} summary @param {() => Child | Promise<Child>} make */
export function disclosure(summary, make) {
  const details = h('details', {}, h('summary', {}, summary));
  details.addEventListener('toggle', () => details.append(later(make)), { once: true });
  return details;
}
