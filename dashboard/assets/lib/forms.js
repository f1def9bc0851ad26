import { can } from './api.js';
import { fill, h } from './dom.js';
import { changed } from './ui.js';

// action is a button that asks before it acts, or nothing if the user's role would be refused.
// `fields` is a list, or a function that fetches one. `run` gets their values by name, and may return
// a message, or an element to show in the dialog. With `preview`, which gets the same, the user can look first.
export function action(label, { role = 'admin', style = '', ...dialog }) {
  return can(role) && h(`button.${style}`, { type: 'button', 'aria-haspopup': 'dialog', onclick: () => ask({ verb: label, ...dialog }).catch((error) => changed(error.message)) }, label);
}

async function ask({ verb, title = verb, about, fields = [], values = {}, preview, run }) {
  if (typeof fields === 'function') fields = await fields();
  if (typeof about === 'function') about = await about();
  if (document.querySelector('dialog[open]')) return; // a second click, while the first was fetching
  const opener = document.activeElement;
  const onclose = () => {
    dialog.remove();
    // The page may have been redrawn meanwhile, and the browser then has nowhere to put the focus back.
    if (opener.isConnected || document.activeElement !== document.body) return;
    const main = document.getElementById('main');
    ([...main.querySelectorAll('button')].find((b) => b.textContent === opener.textContent) ?? main).focus({ preventScroll: true });
  };
  const dialog = h('dialog', { 'aria-label': title, onclose });
  const close = (text) => h('button', { type: 'button', onclick: () => dialog.close() }, text);
  const previewed = h('.stack', { role: 'status' });
  const previewButton = preview && h('button', 'Preview');
  const content = form(fields.filter(Boolean), values, verb, [close('Close'), previewButton], async (entered, button) => {
    fill(previewed);
    if (button === previewButton) {
      content.lastChild.before(fill(previewed, await preview(entered)));
      return;
    }
    const outcome = await run(entered);
    if (outcome instanceof Node) {
      const done = close('Done');
      fill(dialog, h('.stack', h('h2', title), outcome, h('.row.pager', done)));
      done.focus();
    } else {
      dialog.close();
    }
    changed(typeof outcome === 'string' && outcome);
  });
  content.prepend(h('h2', title), ...(about ? [h('.muted', about)] : []));
  content.addEventListener('input', () => fill(previewed)); // it was of other values
  document.body.append(fill(dialog, content));
  dialog.showModal();
}

// form submits its fields' values, leaving out the empty ones, and shows the error if that fails.
// A field is {name, label, help, required, options, type}; the type is text, password, check, number, list or pairs.
export function form(fields, values, verb, extra, submit) {
  const problem = h('.notice.bad', { role: 'alert', hidden: true });
  const button = h('button.primary', verb);
  const inputs = fields.map((field) => input(field, values[field.name]));
  const onsubmit = async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = 'true'; // a disabled button would lose the focus
    problem.hidden = true;
    try {
      await submit(Object.fromEntries(fields.map((f, i) => [f.name, inputs[i].read()]).filter(([, value]) => value !== undefined)), event.submitter);
    } catch (error) {
      fill(problem, error.message).hidden = false;
    }
    button.ariaDisabled = null;
  };
  return h('form', { onsubmit }, inputs.map((i) => i.label), problem, h('footer.row', extra, button));
}

function input(field, value) {
  const { name, type = 'text', required, placeholder } = field;
  const hint = [field.help, { list: 'Separate them with commas.', pairs: 'One key=value a line.' }[type]].filter(Boolean).join(' ');
  const help = hint && h('small', hint);
  if (type === 'check') {
    const box = h('input', { name, type: 'checkbox', checked: !!value });
    return { label: h('label.check', box, field.label, help), read: () => box.checked || undefined };
  }
  const codec = codecs[type] ?? codecs.text;
  let control = h('input', { name, type: type === 'password' ? type : 'text', required, placeholder, autocomplete: 'off', spellcheck: 'false' });
  if (type === 'pairs') control = h('textarea', { name, rows: 4, placeholder, spellcheck: 'false' });
  if (field.options) control = h('select', { name, required }, !required && h('option', { value: '' }, placeholder), field.options.map((o) => h('option', { value: o }, o)));
  if (value != null) control.value = codec.show(value);
  return { label: h('label', field.label, control, help), read: () => (control.value.trim() ? codec.read(control.value.trim()) : undefined) };
}

const split = (text, separator) => text.split(separator).map((part) => part.trim()).filter(Boolean);

const codecs = {
  text: { show: String, read: String },
  number: {
    show: String,
    read(text) {
      if (!Number.isFinite(Number(text))) throw new Error(`${text} is not a number.`);
      return Number(text);
    },
  },
  list: { show: (items) => items.join(', '), read: (text) => split(text, ',') },
  pairs: {
    show: (pairs) => Object.entries(pairs).map(([key, value]) => `${key}=${value}`).join('\n'),
    read: (text) => Object.fromEntries(split(text, '\n').map((line) => {
      const at = line.indexOf('=');
      if (at < 1) throw new Error('Write each property on a line of its own, as key=value.');
      return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
    })),
  },
};

// showJob goes to the page of a job that an action has just queued.
export function showJob(job) {
  location.hash = `/jobs/${job.id}`;
}

// refuseDoubtful makes an error of a reply's warning: the API accepts what is probably a mistake, and a dialog does not.
export function refuseDoubtful(reply) {
  if (reply.warning) throw new Error(`Not saved: ${reply.warning}.`);
  return reply;
}
