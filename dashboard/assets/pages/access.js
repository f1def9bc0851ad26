import { can, get, post, remove, session } from '../lib/api.js';
import { h, path } from '../lib/dom.js';
import { when } from '../lib/format.js';
import { action, refuseDoubtful } from '../lib/forms.js';
import { actions, column, grid, wide } from '../lib/grid.js';
import { badge, card, empty, heading, load, notice } from '../lib/ui.js';

export function access() {
  return [
    heading('Access', 'Who may use the API, the catalog and this dashboard. Each table has its own list, under Access on its page.', grantAction()),
    can('admin') ? [tokens(), history()] : card(null, empty('Only an admin can see the tokens.')),
  ];
}

// Any table's owner may grant, whatever their role, so the server alone decides.
function grantAction(table) {
  return action('Grant', {
    role: session.system.you.role, title: table ? `Set access to ${table}` : 'Set access',
    fields: [
      !table && { name: 'on', label: 'On', required: true, help: 'catalog.namespace.table, or a built-in catalog’s catalog.namespace.' },
      { name: 'subject', label: 'Who', required: true, help: 'A token’s name, user:NAME, group:NAME, or * for everyone.' },
      { name: 'access', label: 'May', required: true, options: ['read', 'write', 'own', 'none'] },
    ],
    async run({ on = table, ...grant }) {
      const route = on.split('.').length > 2 ? path`/acls/tables/${on}` : path`/acls/namespaces/${on}`;
      refuseDoubtful(await post(route, grant, { dry_run: true }));
      await post(route, grant);
      return 'Saved.';
    },
  });
}

export function tableAccess(table) {
  const fetcher = () => get(path`/acls/tables/${table}`).catch((error) => (error.status === 403 ? null : Promise.reject(error)));
  const rows = ({ owner, grants = {} }) => [...(owner ? [[owner, 'own']] : []), ...Object.entries(grants)].map(([who, may]) => ({ who, may }));
  return card(['Who may do what', grantAction(table)], load(fetcher, (acl) => (acl
    ? grid(rows(acl), [wide('Who', 'who'), column('May', 'may')], { none: 'Only admins.' })
    : empty('You may not read this table, so its queries and its access list are hidden.'))));
}

function history() {
  const outcome = (e) => (e.action === 'access.deny' ? 'refused' : typeof e.detail !== 'string' ? 'changed' : /^(took away|none on) /.test(e.detail) ? 'revoked' : 'granted');
  return card('Grants and refusals', load(() => get('/audit', { action: 'access' }), (entries) => grid(entries, [
    column('When', 'at', when), column('Who', 'actor'), column('Outcome', outcome, badge), wide('What', 'summary'),
  ], { name: 'grants', size: 10, none: 'Nothing has been granted or refused.' })));
}

const tokenStatus = (t) => (t.revoked_at ? 'revoked' : t.expires_at && new Date(t.expires_at) < Date.now() ? 'expired' : 'active');

function tokens() {
  const create = action('Create token', {
    fields: [
      { name: 'name', label: 'Name', required: true, help: 'The audit log records it with whatever the token does.' },
      { name: 'role', label: 'Role', required: true, options: ['viewer', 'approver', 'admin', 'client', 'ingest'], help: 'An engine that uses the REST catalog needs client.' },
      { name: 'expires_in', label: 'Expires in', placeholder: 'never', help: 'Such as 90d.' },
    ],
    async run(values) {
      if (values.expires_in) refuseDoubtful(await post('/tokens', values, { dry_run: true }));
      return h('.stack', 'Copy the token now. It will not be shown again.', h('pre', (await post('/tokens', values)).token));
    },
  });
  const revoke = (t) => !t.revoked_at && action('Revoke', {
    style: 'danger', title: `Revoke the token ${t.name}?`,
    async about() {
      const { warning } = await remove(path`/tokens/${t.name}`, { dry_run: true });
      return ['It stops working at once.', warning && notice('warn', `Warning: ${warning}.`)];
    },
    run: () => remove(path`/tokens/${t.name}`).then(() => `Revoked the token ${t.name}.`),
  });
  return card(['Tokens', create], load(() => get('/tokens'), (list) => grid(list, [
    wide('Name', 'name'), column('Role', 'role'), column('Status', tokenStatus, badge),
    column('Created', 'created_at', when), column('Expires', 'expires_at', when), actions(revoke),
  ], { name: 'tokens', none: 'No tokens yet. On loopback none is needed.' })));
}
