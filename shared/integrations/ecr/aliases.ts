/** By a registry's usual domain: that of its dual-stack hosts, and whether it has FIPS ones. */
const PARTITIONS: Readonly<Record<string, { dualStack: string; fips: boolean }>> = {
  'amazonaws.com': { dualStack: 'on.aws', fips: true },
  'amazonaws.com.cn': { dualStack: 'on.amazonwebservices.com.cn', fips: false },
};

/** The other hosts of the same registry. A kubelet sends a login only to a host that its pull Secret names. */
export function aliasesOf(host: string): string[] {
  const [account = '', , , region = '', ...rest] = host.split('.');
  const domain = rest.join('.');
  const { dualStack, fips } = PARTITIONS[domain] ?? {};
  if (dualStack === undefined) return [];
  const approved = [`${account}.dkr.ecr-fips.${region}.${domain}`, `${account}.dkr-ecr-fips.${region}.${dualStack}`];
  return [`${account}.dkr-ecr.${region}.${dualStack}`, ...(fips && /^(us|ca)-/.test(region) ? approved : [])];
}
