import { get, send, session } from './api.js';
import { fill, h } from './dom.js';
import { causeOf, form, notice } from './view.js';
import { code, field, note } from './widgets.js';

/** The page that was wanted, while the browser is at the identity provider. */
const WANTED = 'lockgate-wanted';

/** @param {object} credential */
async function signIn(credential) {
  session.start((await send('POST', 'console/session', credential)).key);
}

/** Uses a one-time link or a provider's answer, after taking it out of the address and the history. */
export async function signInFromAddress() {
  const link = location.hash.match(/^#link=(\w+)$/)?.[1];
  const answer = new URLSearchParams(location.search);
  if (!link && !answer.has('state')) return;
  history.replaceState(null, '', location.pathname + (link ? '' : (sessionStorage.getItem(WANTED) ?? '')));
  // Its own description is not shown: anyone can write an address.
  if (answer.has('error')) throw new Error('the identity provider did not sign you in');
  await signIn(link ? { link } : { oidc: { state: answer.get('state'), code: answer.get('code') ?? '' } });
}

/** @param {string} problem @param {() => void} done */
export async function signInPage(problem, done) {
  const said = h('div', {}, problem && notice('bad', problem));
  /** @param {(values: Record<string, string>) => Promise<void>} work */
  const attempt = (work) => (/** @type {Record<string, string>} */ values) => work(values).catch((error) => fill(said, notice('bad', causeOf(error))));
  /** @type {{oidc: boolean, public_url: string} | null} */
  const methods = await get('console/session').catch(() => null);

  const withProvider = attempt(async ({ tenant }) => {
    if (methods && new URL(methods.public_url).origin !== location.origin) {
      throw new Error(`single sign-on works only at ${methods.public_url}`);
    }
    sessionStorage.setItem(WANTED, location.hash);
    location.assign((await send('POST', 'console/oidc', { tenant: tenant.trim() || null })).url);
  });
  const withToken = attempt(({ token }) => signIn({ token }).then(done));
  return h('main', { class: 'sign-in panel stack' },
    h('h1', { class: 'brand' }, h('img', { src: 'console/icon.svg', alt: '' }), 'Lockgate'),
    said,
    methods?.oidc && [
      form('Continue with single sign-on', withProvider, field('Tenant', h('input', { name: 'tenant', placeholder: 'default', autocapitalize: 'none' }))),
      h('div', { class: 'or' }, 'or'),
    ],
    form('Sign in', withToken, field('Token', h('input', { name: 'token', type: 'password', required: true, autocomplete: 'off', autofocus: !methods?.oidc }))),
    note('Use a member’s token, or the one in the file ', code('admin-token'), ' in the server’s data directory.'));
}
