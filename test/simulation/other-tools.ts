import { labelTags, MARK } from '../../shared/model/marks.ts';
import { labelChanges } from './checker/fleet.ts';
import { loginIn, REGISTRATIONS } from './checker/roster.ts';
import type { RegistrationEdit } from './history.ts';
import type { Outsiders } from './outsiders.ts';
import { KUBECONFIGS } from './scenery.ts';
import type { Stage } from './stage.ts';

/** Tools such as Terraform, which keep kubeconfig secrets of their own. They leave alone a name that tokenwheel has access of its own to. */
export function editRegistration(stage: Stage, outsiders: Outsiders, edit: RegistrationEdit): void {
  const { watch } = stage;
  const { cluster: name } = edit;
  const member = watch.census.clusters.find((each) => each.name === name);
  const configured = member?.access === 'configured';
  const id = (configured ? KUBECONFIGS : REGISTRATIONS) + name;
  const secret = stage.secrets.secrets.get(id);
  const isThere = secret?.deleted === false;
  if (configured ? edit.do !== 'register' : (member && member.access !== 'asIs') || secret?.tags[MARK.owner]) return;
  if (edit.do === 'register') {
    const host = edit.elsewhere ? `${name}-2` : name;
    // The checker follows a login only once the product has named it, and a first read may show the earlier twin.
    const isUnread = !member && stage.logins.get(name) !== id;
    if (isUnread && isThere && loginIn(watch.facts.ground, id)?.host !== host) watch.moved(name);
    if (!isThere) stage.secrets.secrets.delete(id);
    if (!configured)
      watch.fleet.begin(name, { access: 'asIs', host, ...(!isThere && labelChanges(edit.labels)) }, !isThere);
    watch.facts.registeredByOthers.add(name);
    outsiders.putSecret(id, outsiders.provide(host).kubeconfig, labelTags(edit.labels));
  } else if (!isThere) {
    return;
  } else if (edit.do === 'retag') {
    watch.fleet.begin(name, labelChanges(edit.set, edit.unset), false);
    Object.assign(secret.tags, labelTags(edit.set));
    for (const key of edit.unset) Reflect.deleteProperty(secret.tags, `label:${key}`);
  } else {
    watch.fleet.begin(name, { access: undefined }, true);
    watch.facts.cutOffAt.set(name, stage.now());
    const login = loginIn(watch.facts.ground, id);
    if (login) watch.facts.deregisteredAt.set(login.host, stage.now());
    secret.deleted = true;
    // A founder that the product has yet to read leaves no change in its inventory.
    if (watch.facts.listedAt === undefined)
      watch.regroup({ ...watch.census, clusters: watch.census.clusters.filter((each) => each !== member) });
  }
  stage.secretChanged(id);
  stage.announce(id);
}
