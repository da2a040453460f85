/** @import { Api, View } from '../types.js' */
import { at, get, getAll, send } from '../api.js';
import { fill, h } from '../dom.js';
import { plural } from '../format.js';
import { action, form, notice, show, toast } from '../view.js';
import { badge, code, empty, field, hash, heading, muted, note, pairs, panel, row, runLink, table, tag } from '../widgets.js';
import { reviewOf } from './review.js';

/** @param {string} wanted A name, or `NAME:VERSION`. */
async function loop(wanted) {
  /** @type {Api['PublishedLoop'][]} */
  const [found, latest] = await Promise.all([wanted, wanted.split(':')[0]].map((each) => get(at`v1/loops/${each}`)));
  const { name, version, digest, definitions, review, proposed_by: proposer } = found;
  const terms = definitions.loop;
  const numbers = Array.from({ length: latest.version }, (_, index) => latest.version - index);
  const versions = numbers.map((each) => (each === version ? h('strong', {}, each) : h('a', { href: at`#/agents/loop/${name}:${each}` }, each)));
  return [
    heading([name, ' ', muted(`version ${version}`)], terms?.description ?? 'What each of its agents could hold, with its indexes as they stand.'),
    panel(null, pairs([
      ['Hash', hash(digest)],
      ['Versions', row(versions)],
      ['Open to', terms?.delivery?.length ? row(badge('warn', 'Strangers'), muted(`by ${terms.delivery.join(', ')}`)) : 'Members only'],
      ['Ceiling', terms?.capabilities?.length ? row(terms.capabilities.map(tag)) : muted('no permission')],
      ['Sources', terms?.sources?.map(({ path, trusted }) => row(code(path), badge(trusted ? 'good' : 'plain', trusted ? 'trusted' : 'untrusted')))],
      ['Proposed by', proposer && runLink(proposer)],
    ])),
    reviewOf(review),
  ];
}

/** @param {string} name */
async function agent(name) {
  /** @type {Api['Review']} */
  const review = await get(at`v1/agents/${name}/review`);
  return [
    heading(name, 'What it could hold in a member’s own run, with its role and its indexes as they are now.'),
    review.agents[0]?.marks.length === 3 && notice('warn', 'It can hold all three marks. Its user is warned, and is then asked about each call that acts outside.'),
    reviewOf(review),
  ];
}

/** Only the text that was reviewed can be published, and only while its review still holds. */
function publish() {
  const results = h('div', { class: 'stack' });
  const file = h('textarea', { name: 'file', rows: 14, required: true, spellcheck: 'false', oninput: () => fill(results) });
  const proposer = h('input', { name: 'proposer', placeholder: 'run_…', oninput: () => fill(results) });
  const review = (/** @type {Record<string, string>} */ given) => show(results, async () => {
    const path = (/** @type {boolean} */ isDry) => at`v1/definitions?dry_run=${String(isDry)}` + (given.proposer.trim() && at`&proposed_by=${given.proposer.trim()}`);
    /** @type {Api['Applied']} */
    const { review: found, review_digest: reviewed } = await send('POST', path(true), given.file);
    const store = action('Publish', async () => {
      /** @type {Api['Applied']} */
      const { published } = await send('POST', path(false) + at`&expect=${reviewed ?? ''}`, given.file);
      toast('good', published ? `Published ${published.name}, version ${published.version}.` : 'Its roles and agents are stored.');
      location.hash = published ? at`#/agents/loop/${published.name}` : '#/agents';
    }, 'primary');
    return [reviewOf(found), found.problems.length ? note('Nothing can be published until that is mended.') : store];
  });
  return [
    heading('Review and publish', 'See what each agent could ever hold, before anything is stored.'),
    panel(null, form('Review', review, field('A file of definitions, in YAML or JSON', file, 'whole'), field('The run that wrote it, if an agent did', proposer, 'grow'))),
    results,
  ];
}

/** @param {View} view */
export async function agents({ path: [kind, name], can }) {
  if (kind === 'publish') return publish();
  if (name) return kind === 'loop' ? loop(name) : agent(name);
  /** @type {[Api['Named_Loop'][], Api['Named_StoredAgent'][]]} */
  const [loops, own] = await Promise.all([getAll('v1/loops'), getAll('v1/agents')]);
  const link = (/** @type {string} */ page, /** @type {string} */ each) => h('a', { href: at`#/agents/${page}/${each}` }, h('strong', {}, each));
  return [
    heading('Agents and loops', 'No agent of a loop may take in outside content, touch your data and act outside, all three.',
      can('publisher') && h('a', { class: 'button primary', href: '#/agents/publish' }, 'Review and publish')),
    panel('Loops', loops.length
      ? table(['Loop', 'Published', 'Latest hash'], loops.map((each) => [link('loop', each.name), plural(each.versions.length, 'version'), hash(each.versions.at(-1) ?? '')]))
      : empty('No loops yet', 'A loop is a published workflow of agents, under a ceiling of permissions.')),
    panel('Agents for members’ own runs', own.length
      ? table(['Agent', 'Role', 'Tools'], own.map((each) => [link('agent', each.name), each.agent.role, row(each.agent.tools.map(tag))]))
      : empty('No agents yet', 'A file of definitions with no loop holds them.')),
  ];
}
