import { READ_VERBS } from '../../model/kube.ts';
import type { Integration } from '../../ports/integration.ts';
import { clusterApiClusters } from './finder.ts';

export const clusterApi: Integration = {
  finders: [clusterApiClusters],
  rights: { 'cluster.x-k8s.io': { clusters: READ_VERBS } },
};
