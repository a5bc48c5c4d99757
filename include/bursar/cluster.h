/* Partitions, nodes and reservations. */
#ifndef BURSAR_CLUSTER_H
#define BURSAR_CLUSTER_H

enum bursar_grain { BURSAR_BY_CPU, BURSAR_BY_CORE, BURSAR_BY_SOCKET, BURSAR_BY_NODE };

enum bursar_combination { BURSAR_SUM, BURSAR_MAX_TRES, BURSAR_MAX_TRES_GRES };

/* `nodes` is one of Slurm's bitmaps, for bursar_node_ranges. */
struct bursar_partition {
	const void *record, *nodes;
	const char *name, *alternate, *allow_accounts, *deny_accounts, *allow_qos, *deny_qos, *allow_groups, *billing_weights;
	uint64_t default_minutes, max_minutes, qos_minutes, min_nodes, max_nodes, node_count, priority_tier;
	uint64_t default_mb_per_cpu, default_mb_per_node, default_mb_per_gpu, default_cpus_per_gpu, max_mb_per_cpu;
	uint64_t max_cpus_per_node, max_cpus_per_socket;
	enum bursar_grain grain;
	enum bursar_combination combination;
	bool is_default, closed, ignores_memory, one_task_per_core, preemptible, may_grow;
	bool exclusive, forces_sharing, allows_core_spec, fills_sockets, is_root_only, needs_reservation;
	bool takes_least_loaded;
};

struct bursar_node {
	uint32_t index, weight;
	uint64_t cpus, specialised_cpus, threads_per_core, sockets, memory_mb, specialised_memory_mb, disk_mb, gpu_socket_mask;
	const char *name, *gres, *features;
	/* The numbers of the CPUs that the scheduler passes over, such as "0-1,14", or NULL. */
	const char *specialised_list;
};

/* Places in Slurm's node table. `end` is the first place after the range. */
struct bursar_node_range {
	uint32_t start, end;
};

enum bursar_repeat { BURSAR_ONCE, BURSAR_HOURLY, BURSAR_DAILY, BURSAR_WEEKDAY, BURSAR_WEEKEND, BURSAR_WEEKLY };

/* Rust's `Booking` says what the fields mean. */
struct bursar_reservation {
	const char *name, *partition;
	/* It is NULL unless the reservation is for one account, is not maintenance, and does not float. */
	const char *account;
	/* Such as "cpu=64,gres/gpu=2". It is NULL if the reservation has its nodes whole. */
	const char *partial_tres;
	const void *nodes;
	int64_t start, changed, end;
	enum bursar_repeat repeat;
	bool is_flexible, replaces_busy_nodes, replaces_down_nodes;
};

/* Rust's `Behaviour` says what each means. */
struct bursar_behaviour {
	bool chooses_among_named_nodes, offers_whole_tasks, gives_gpus_their_cpus, counts_cpus_of_gpus;
	bool widens_tasks_for_memory, keeps_task_count, shares_whole_nodes, spreads_over_weights;
	bool counts_sockets_for_gres, prefers_layout_to_hint, linear_counts_threads, sorts_partitions_by_tier;
	bool takes_qos_list;
	bool always_lifts_min_nodes, counts_nodes_for_tasks, tries_single_nodes, adds_cpus_for_new_tasks, updates_gres_type;
	bool binds_on_every_socket, miscounts_least_loaded, keeps_last_mail_type, plans_only_own_tasks, fills_tasks_per_node;
};

struct bursar_settings {
	const char *cluster, *state_folder;
	bool enforces_associations, saves_power;
	uint32_t age_weight, association_weight, fair_share_weight, size_weight, partition_weight, qos_weight;
	struct bursar_behaviour behaviour;
};

/* These need the configuration, partition and node locks. */
struct bursar_settings bursar_settings(void);
size_t bursar_partitions(struct bursar_partition *list, size_t room);
size_t bursar_nodes(struct bursar_node *list, size_t room);
size_t bursar_node_ranges(const void *nodes, struct bursar_node_range *list, size_t room);
size_t bursar_reservations(struct bursar_reservation *list, size_t room);
const char *bursar_reserved_partition(const char *reservation);

/* The second in which a partition, a reservation or the number of nodes last changed. */
int64_t bursar_partitions_changed(void);

#endif
