/* Partitions, nodes and reservations. */
#ifndef BURSAR_CLUSTER_H
#define BURSAR_CLUSTER_H

enum bursar_grain { BURSAR_BY_CPU, BURSAR_BY_CORE, BURSAR_BY_SOCKET, BURSAR_BY_NODE };

struct bursar_partition {
	const void *record;
	const char *name, *alternate, *allow_accounts, *deny_accounts, *allow_qos, *deny_qos;
	uint64_t default_minutes, max_minutes, qos_minutes, min_nodes, max_nodes, nodes;
	uint64_t default_mb_per_cpu, default_mb_per_node, default_mb_per_gpu, default_cpus_per_gpu, max_mb_per_cpu;
	enum bursar_grain grain;
	bool is_default, closed, ignores_memory, one_task_per_core, preemptible;
};

struct bursar_node {
	uint64_t cpus, threads_per_core, sockets, memory_mb;
	const char *gres, *features;
};

struct bursar_settings {
	const char *cluster, *state_folder;
	bool enforces_associations;
	uint32_t age_weight, association_weight, fair_share_weight, size_weight, partition_weight, qos_weight;
};

/* The cluster, under the configuration, partition and node locks. */
int64_t bursar_partitions_changed(void);
struct bursar_settings bursar_settings(void);
size_t bursar_partitions(struct bursar_partition *list, size_t room);
size_t bursar_nodes(const void *partition, struct bursar_node *list, size_t room);
const char *bursar_reservation_partition(const char *name);

#endif
