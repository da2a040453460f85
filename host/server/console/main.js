import { get, session } from './api.js';
import { fill } from './dom.js';
import { shell } from './shell.js';
import { signInFromAddress, signInPage } from './sign-in.js';
import { causeOf } from './view.js';

let signedIn = new AbortController();

/** @param {string} problem */
async function askToSignIn(problem) {
  signedIn.abort();
  fill(document.body, await signInPage(problem, start));
}

async function start() {
  signedIn.abort();
  const { signal } = (signedIn = new AbortController());
  const problem = await signInFromAddress().then(() => '', causeOf);
  if (!session.exists()) return askToSignIn(problem);
  session.events.addEventListener('ended', () => {
    session.end();
    void askToSignIn(problem || 'Your session has ended. Sign in again.');
  }, { signal });
  try {
    fill(document.body, shell(await get('v1/me'), signal));
  } catch (error) {
    if (!signal.aborted) await askToSignIn(causeOf(error));
  }
}

addEventListener('hashchange', () => location.hash.startsWith('#link=') && start());
// Another tab has signed in as someone else, or signed out.
addEventListener('storage', () => location.reload());
void start();
