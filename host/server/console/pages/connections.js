/** @import { Api, Tool, View } from '../types.js' */
import { at, get, getAll, send } from '../api.js';
import { h } from '../dom.js';
import { plural, sentence, words } from '../format.js';
import { action, confirmed, disclosure, notice, toast } from '../view.js';
import { badge, code, empty, hash, heading, muted, note, pairs, panel, prose, table } from '../widgets.js';

const KINDS = { mcp: 'MCP server', anthropic: 'Anthropic API', openai: 'OpenAI API', git: 'Git repository' };
const AUTH = { none: 'none', static: 'a sealed credential', oauth: 'OAuth' };
const TONES = { active: 'good', disabled: 'plain', needs_authorization: 'warn' };

/** @param {string} path */
async function toolsOf(path) {
  /** @type {{tools: Tool[], uncallable: Api['Uncallable'][]}} */
  const { tools, uncallable } = await get(`${path}/tools`);
  return [
    uncallable.map(({ tool, reason }) => notice('warn', code(tool), ` cannot be called: ${reason}`)),
    table(['Tool', 'The server’s own description'], tools.map(({ name, description }) => [code(name), typeof description === 'string' ? description : muted('none')])),
  ];
}

/** @param {Api['Named_Connection']} connection @param {View} view */
function actionsOf({ name, kind, auth, status, snapshot, drifted, change }, { reload }) {
  const path = at`v1/connections/${name}`;
  async function refresh() {
    const about = [drifted && h('p', {}, prose(sentence(change ?? ''))), note('New runs get the tools as the server lists them now. Runs that exist keep theirs.')];
    if (!(await confirmed(`Refresh the tools of ${name}?`, about, 'Refresh'))) return;
    /** @type {Api['Snapshot']} */
    const taken = await send('POST', `${path}/tools/refresh`);
    toast('good', taken.snapshot === snapshot ? 'Its tools have not changed.' : `Snapshot ${taken.snapshot} has ${plural(taken.tools.length, 'tool')}.`);
    reload();
  }
  const disable = async () => await confirmed(`Disable ${name}?`, note('Every use of it is refused at once, in live runs too.'), 'Disable') &&
    send('POST', `${path}/disable`).then(reload);
  return h('div', { class: 'actions' },
    kind === 'mcp' && status === 'active' && action('Refresh tools', refresh, drifted ? 'primary' : ''),
    auth === 'oauth' && action('Authorize', async () => location.assign((await send('POST', `${path}/authorize`)).authorization_url)),
    status === 'disabled' ? action('Enable', () => send('POST', `${path}/enable`).then(reload)) : action('Disable', disable));
}

/** @param {Api['Named_Connection']} connection @param {boolean} isOwnerGone @param {View} view */
function connectionPanel(connection, isOwnerGone, view) {
  const { name, kind, status, drifted, change, owner, snapshot_digest: digest } = connection;
  return panel([name, ' ', isOwnerGone ? badge('bad', 'Owner removed') : badge(TONES[status], sentence(words(status))), drifted && [' ', badge('bad', 'Drifted')]],
    drifted && notice('bad', prose(sentence(change ?? 'its tools have changed')), '. Its calls are denied until a refresh and a new run.'),
    pairs([
      [KINDS[kind], code(connection.origin)],
      ['Belongs to', owner?.name ?? 'the organisation'],
      ['Credential', [AUTH[connection.auth], muted(` · generation ${connection.generation}`)]],
      ['Priced models', Object.keys(connection.models).join(', ')],
      [`Snapshot ${connection.snapshot}`, digest && [hash(digest), disclosure('Its tools', () => toolsOf(at`v1/connections/${name}`))]],
      ['Last change', !drifted && change && prose(change)],
    ]),
    (view.can() || (owner?.name === view.me.name && view.can('publisher', 'approver', 'client'))) && actionsOf(connection, view));
}

/** @param {View} view */
export async function connections(view) {
  /** @type {Api['Named_Connection'][]} */
  const all = await getAll('v1/connections');
  /** @type {Api['Named_Member'][] | null} */
  const members = view.can('auditor') && all.some(({ owner }) => owner) ? await getAll('v1/members') : null;
  const isOwnerGone = (/** @type {Api['Named_Connection']} */ { owner }) => Boolean(owner && members?.every(({ id }) => id !== owner.id));
  return [
    heading('Connections', 'Lockgate holds these credentials, so that no agent does.'),
    all.length
      ? all.toSorted((one, other) => Number(other.drifted) - Number(one.drifted)).map((each) => connectionPanel(each, isOwnerGone(each), view))
      : empty('No connections yet', 'Add one with ', code('lockgate connections set NAME FILE'), '.'),
  ];
}
