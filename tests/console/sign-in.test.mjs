import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';

import { ADMIN, Gate, listen, press, require, sees, signIn, texts, useConsole } from './support.mjs';

const { gate, visit, open } = useConsole();
const { default: Provider } = await import(pathToFileURL(require.resolve('oidc-provider')));

const newKey = () => ({ ...generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' }), kid: 'only' });

/** A certified OpenID provider, on another site than the console, and a gate that trusts it. */
async function withProvider(t, env = {}) {
  const { server, port } = await listen(t);
  const issuer = `http://localhost:${port}`;
  const own = await new Gate({ LOCKGATE_OIDC_ISSUER: issuer, LOCKGATE_OIDC_CLIENT_ID: 'console', LOCKGATE_OIDC_CLIENT_SECRET: 'a secret', ...env }, ['serve']).start();
  t.after(() => own.remove());
  const provider = new Provider(issuer, {
    clients: [{ client_id: 'console', client_secret: 'a secret', redirect_uris: [`${own.url}/`] }],
    claims: { email: ['email', 'email_verified'] },
    cookies: { keys: ['for this test'] },
    features: { devInteractions: { enabled: false } },
    jwks: { keys: [newKey()] },
    pkce: { required: () => true },
    ttl: { AccessToken: 60, Grant: 60, IdToken: 60, Interaction: 60, Session: 60 },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub.replace('unverified-', '')}@example.com`, email_verified: !sub.startsWith('unverified-') }) }),
  });
  const script = { publishedKey: null };
  server.on('request', async (request, response) => {
    const url = new URL(request.url, issuer);
    if (url.pathname === '/jwks' && script.publishedKey) {
      return response.setHeader('content-type', 'application/json').end(JSON.stringify({ keys: [script.publishedKey] }));
    }
    if (!url.pathname.startsWith('/interaction/')) return provider.callback()(request, response);
    const accountId = url.searchParams.get('account');
    if (accountId === null) return response.setHeader('content-type', 'text/html').end('<form><input name=account></form>');
    if (accountId === '') return provider.interactionFinished(request, response, { error: 'access_denied' });
    const grant = new provider.Grant({ accountId, clientId: 'console' });
    grant.addOIDCScope('openid email');
    return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  });
  async function signInAs(account, tenant = '', prepare = () => {}) {
    const page = await visit(t, `${own.url}/#/runs`, { alsoTo: [issuer] });
    await page.getByLabel('Tenant').fill(tenant);
    await press(page, 'Continue with single sign-on');
    await page.locator('[name=account]').fill(account);
    await prepare(page);
    await page.keyboard.press('Enter');
    return page;
  }
  return { own, script, signInAs };
}

test('the link of the first start signs in once, and a later start prints none', async (t) => {
  const [link] = gate.log.match(/http:\S+#link=\w+/);
  const page = await visit(t, link);
  await sees(page, 'Nothing is waiting');
  assert.equal(page.url(), `${gate.url}/`);
  await sees(await visit(t, link), 'This link was used');
  await gate.kill();
  await gate.start();
  assert.doesNotMatch(gate.log, /#link=/);
  await page.reload();
  await sees(page, 'Nothing is waiting');
});

test('a token opens a session that no script can read, until signing out', async (t) => {
  const page = await visit(t, gate.url);
  await signIn(page, 'not a token');
  await sees(page, 'The token is missing, unknown');
  await signIn(page, (await gate.run()).token);
  await sees(page, 'not a person');
  await signIn(page, ADMIN);
  await sees(page, 'Nothing is waiting');
  const [cookie, ...others] = await page.context().cookies();
  assert.deepEqual([cookie.httpOnly, cookie.sameSite, others], [true, 'Strict', []]);
  const readable = await page.evaluate(() => JSON.stringify([document.cookie, localStorage, sessionStorage]));
  assert.ok(!readable.includes(cookie.value) && !readable.includes(ADMIN));

  const headers = { cookie: `${cookie.name}=${cookie.value}`, 'lockgate-console': await page.evaluate(() => localStorage['lockgate-key']) };
  assert.equal((await fetch(`${gate.url}/v1/me`, { headers })).status, 200);
  await press(page, 'Sign out');
  await page.getByLabel('Token').waitFor();
  assert.equal((await fetch(`${gate.url}/v1/me`, { headers })).status, 401);
});

test('a member is offered what their role allows, and is out once their token is revoked', async (t) => {
  const { name, token } = await gate.member('ada', { roles: ['approver'] });
  const page = await open(t, 'policies', { token });
  await sees(page, 'This token cannot list bundles');
  assert.deepEqual(await texts(page.getByRole('navigation', { name: 'Pages' }).getByRole('link')), ['Inbox', 'Overview', 'Runs', 'Remembered', 'Connections', 'Audit']);
  await gate.api('DELETE', `tokens/${name}`);
  await sees(page, 'Your session has ended');
});

test('the admin can change tenants', async (t) => {
  await gate.api('POST', 'tenants', { name: 'acme' });
  const page = await open(t, 'policies');
  await sees(page, 'coding');
  await Promise.all([page.waitForEvent('load'), page.getByLabel('Tenant').selectOption('acme')]);
  await page.getByRole('link', { name: 'Policies' }).click();
  await sees(page, 'No policies yet');
});

test('a page on another port gets the cookie, and can do nothing with it', async (t) => {
  const run = await gate.run();
  t.after(run.end);
  const { approval_id: card } = await run.call('Bash', { command: 'git push' });
  let cookie;
  const other = await listen(t, (request, response) => {
    ({ cookie } = request.headers);
    response.setHeader('content-type', 'text/html').end('<p>An agent’s own server');
  });
  const page = await open(t, 'inbox', { alsoTo: [other.url] });
  await page.goto(other.url);
  const [url, body] = [`${gate.url}/v1/approvals/${card}/decision`, '{"decision":"approve"}'];
  await page.evaluate(async ([url, body]) => {
    await fetch(url, { method: 'POST', body, credentials: 'include', mode: 'no-cors' });
    await fetch(url, { method: 'POST', body, credentials: 'include', headers: { 'lockgate-console': 'none' } }).catch(() => {});
  }, [url, body]);
  assert.match(cookie, /^lockgate-session/);
  assert.equal((await fetch(url, { method: 'POST', body, headers: { cookie, 'lockgate-console': 'none' } })).status, 401);
  assert.equal((await gate.api('GET', `approvals/${card}`)).status, 'pending');
});

test('the content policy stops markup and inline scripts, should a page ever try', async (t) => {
  const page = await (await visit(t, gate.url)).context().newPage();
  await page.goto(gate.url);
  const attempts = [() => (document.body.innerHTML = '<b>'), () => (document.createElement('script').text = '1'), () => trustedTypes.createPolicy('any', {})];
  for (const attempt of attempts) await assert.rejects(page.evaluate(attempt), /TypeError/);
});

test('OpenID Connect signs a member in, for as long as they are that member', async (t) => {
  const { own, signInAs } = await withProvider(t);
  own.cli('members', 'set', 'ada', '--role', 'auditor', '--oidc', 'Ada@Example.com');
  const page = await signInAs('ada');
  await sees(page, 'No runs yet');
  assert.equal(await page.locator('.account strong').innerText(), 'ada');
  assert.equal(page.url(), `${own.url}/#/runs`);
  own.cli('members', 'set', 'ada', '--role', 'auditor', '--oidc', 'another@example.com');
  await sees(page, 'Your session has ended');
});

test('OpenID Connect refuses all that it cannot vouch for', async (t) => {
  const { own, script, signInAs } = await withProvider(t);
  own.cli('members', 'set', 'ada', '--role', 'auditor', '--oidc', 'ada@example.com');
  own.cli('tenants', 'create', 'acme');
  await sees(await signInAs('stranger'), 'No member of `default` signs in as stranger@example.com');
  await sees(await signInAs('ada', 'acme'), 'No member of `acme`');
  await sees(await signInAs('unverified-ada'), 'no verified email address');
  await sees(await signInAs(''), 'did not sign you in');
  await sees(await signInAs('ada', '', (page) => page.context().clearCookies({ name: /^lockgate/ })), 'not started in this browser');
  const { kty, n, e, kid } = newKey();
  script.publishedKey = { kty, n, e, kid };
  await sees(await signInAs('ada'), 'its ID token is not valid');
});

test('OpenID Connect can go by the subject instead', async (t) => {
  const { own, signInAs } = await withProvider(t, { LOCKGATE_OIDC_CLAIM: 'sub' });
  own.cli('members', 'set', 'ada', '--role', 'auditor', '--oidc', 'unverified-7a');
  await sees(await signInAs('unverified-7a'), 'No runs yet');
  await sees(await signInAs('unverified-7A'), 'No member');
});
