/** Those of the items for which the answer is yes. */
export async function those(items, ask) {
  const answers = await Promise.all(items.map(ask));
  return items.filter((_item, index) => answers[index]);
}

const listed = (value): string[] => [value ?? []].flat();

/** Each allowed action; for the table, with each partition that it is held to. */
export function rightsIn(statements): string[] {
  const rights = statements
    .filter(({ Effect }) => Effect === 'Allow')
    .flatMap(({ Action, Condition }) => {
      const partitions = listed(Condition?.['ForAllValues:StringEquals']?.['dynamodb:LeadingKeys']);
      return listed(Action).flatMap((action) =>
        partitions.length > 0 ? partitions.map((partition) => `${action} ${partition}`) : action,
      );
    });
  return [...new Set<string>(rights)];
}
