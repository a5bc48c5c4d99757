/* Partitions and nodes. */
#include "slurm.h"

#include <string.h>
#include <time.h>

/* Whether the node table had room for dynamic nodes when it was last read. */
static bool has_free_places;

static int count_nodes(void *partition, void *sum)
{
	*(uint64_t *) sum += ((part_record_t *) partition)->total_nodes;
	return 0;
}

/* Slurm dates no change when a dynamic node comes or goes, so the partitions' nodes are counted. The caller locks the plugin's state. */
static time_t nodes_changed(void)
{
	static uint64_t known_nodes;
	static time_t changed;
	uint64_t nodes = 0;

	if (has_free_places && list_for_each_ro(part_list, count_nodes, &nodes) && nodes != known_nodes) {
		known_nodes = nodes;
		changed = time(NULL);
	}
	return changed;
}

int64_t bursar_partitions_changed(void)
{
	time_t nodes = nodes_changed();

	return MAX(MAX(last_part_update, last_resv_update), nodes);
}

struct bursar_settings bursar_settings(void)
{
	return (struct bursar_settings) {
		.cluster = slurm_conf.cluster_name,
		.state_folder = slurm_conf.state_save_location,
		.enforces_associations = accounting_enforce & ACCOUNTING_ENFORCE_ASSOCS,
		.saves_power = slurm_conf.suspend_program,
		.age_weight = slurm_conf.priority_weight_age,
		.association_weight = slurm_conf.priority_weight_assoc,
		.fair_share_weight = slurm_conf.priority_weight_fs,
		.size_weight = slurm_conf.priority_weight_js,
		.partition_weight = slurm_conf.priority_weight_part,
		.qos_weight = slurm_conf.priority_weight_qos,
		.behaviour = {
			.chooses_among_named_nodes = SINCE(23, 2),
			.offers_whole_tasks = SINCE(23, 2),
			.gives_gpus_their_cpus = SINCE(23, 11),
			.shares_whole_nodes = SINCE(23, 11),
			.counts_sockets_for_gres = SINCE(23, 11),
			.counts_cpus_of_gpus = SINCE(24, 5),
			.widens_tasks_for_memory = SINCE(24, 11),
			.keeps_task_count = SINCE(24, 11),
			.sorts_partitions_by_tier = SINCE(24, 11),
			.takes_qos_list = SINCE(24, 11),
			.spreads_over_weights = SINCE(25, 5),
			.linear_counts_threads = SINCE(23, 11),
			.prefers_layout_to_hint = SINCE(25, 11),
			.binds_on_every_socket = SINCE(25, 11),
			.miscounts_least_loaded = SINCE(25, 11),
			.plans_only_own_tasks = SINCE(25, 11),
			.fills_tasks_per_node = SINCE(25, 5),
			.adds_cpus_for_new_tasks = SINCE(23, 2),
			.keeps_last_mail_type = SINCE(25, 5),
			.updates_gres_type = SINCE(23, 2),
			.counts_nodes_for_tasks = SINCE(23, 11),
			.always_lifts_min_nodes = SINCE(26, 5),
			.tries_single_nodes = SINCE(26, 5),
		},
	};
}

static bool has(const char *text, const char *part)
{
	return text && strstr(text, part);
}

static int take_gpu_default(void *item, void *state)
{
	const job_defaults_t *setting = item;
	struct bursar_partition *to = state;

	if (setting->type == JOB_DEF_CPU_PER_GPU && setting->value && setting->value < NO_VAL64)
		to->default_cpus_per_gpu = setting->value;
	if (setting->type == JOB_DEF_MEM_PER_GPU && setting->value && setting->value < NO_VAL64)
		to->default_mb_per_gpu = setting->value;
	return 0;
}

static uint64_t memory(uint64_t own, uint64_t cluster_wide, bool per_cpu)
{
	uint64_t setting = own ? own : cluster_wide;

	return (setting & ~MEM_PER_CPU) && setting < NO_VAL64 && !!(setting & MEM_PER_CPU) == per_cpu ? setting & ~MEM_PER_CPU : BURSAR_UNSET;
}

/* A partition's own SelectTypeParameters count only on a cluster that allocates cores or sockets. */
static uint16_t consumed_resources(const part_record_t *partition)
{
	uint16_t cluster_wide = slurm_conf.select_type_param;

	return partition->cr_type && (cluster_wide & (CR_CORE | CR_SOCKET)) ? partition->cr_type : cluster_wide;
}

static bool may_grow(const part_record_t *partition)
{
	return has_free_places && (!partition->total_nodes || partition->nodesets || has(partition->orig_nodes, "ALL"));
}

static enum bursar_grain grain(uint16_t consumed)
{
	if (has(slurm_conf.select_type, "linear"))
		return BURSAR_BY_NODE;
	return (consumed & CR_SOCKET) ? BURSAR_BY_SOCKET : (consumed & CR_CORE) ? BURSAR_BY_CORE : BURSAR_BY_CPU;
}

static enum bursar_combination combination(void)
{
#if SINCE(25, 5)
	if (slurm_conf.priority_flags & PRIORITY_FLAGS_MAX_TRES_GRES)
		return BURSAR_MAX_TRES_GRES;
#endif
	return (slurm_conf.priority_flags & PRIORITY_FLAGS_MAX_TRES) ? BURSAR_MAX_TRES : BURSAR_SUM;
}

static int find_higher_tier(void *item, void *tier)
{
	return ((part_record_t *) item)->priority_tier > *(uint16_t *) tier ? -1 : 0;
}

static int take_record(void *item, void *state)
{
	struct bursar_partition *to = next_place(state, sizeof(*to));

	if (to)
		to->record = item;
	return 0;
}

static struct bursar_partition describe(const part_record_t *from)
{
	uint16_t consumed = consumed_resources(from);
	uint16_t preempt_mode = from->preempt_mode == NO_VAL16 ? slurm_conf.preempt_mode : from->preempt_mode;
	uint16_t tier = from->priority_tier;
	struct bursar_partition to = {
		.record = from,
		.nodes = from->node_bitmap,
		.name = from->name,
		.alternate = from->alternate,
		.allow_accounts = from->allow_accounts,
		.deny_accounts = from->deny_accounts,
		.allow_qos = from->allow_qos,
		.deny_qos = from->deny_qos,
		.allow_groups = from->allow_groups,
		.is_root_only = from->flags & PART_FLAG_ROOT_ONLY,
		.needs_reservation = from->flags & PART_FLAG_REQ_RESV,
		.billing_weights = from->billing_weights_str,
		.combination = combination(),
		.default_minutes = from->default_time ? limit32(from->default_time) : BURSAR_UNSET,
		.max_minutes = limit32(from->max_time),
		.qos_minutes = from->qos_ptr ? enforced_minutes(from->qos_ptr->max_wall_pj) : BURSAR_UNSET,
		.min_nodes = from->min_nodes,
		.max_nodes = limit32(from->max_nodes),
		.node_count = from->total_nodes,
		.priority_tier = tier,
		.default_mb_per_cpu = memory(from->def_mem_per_cpu, slurm_conf.def_mem_per_cpu, true),
		.default_mb_per_node = memory(from->def_mem_per_cpu, slurm_conf.def_mem_per_cpu, false),
		.default_mb_per_gpu = BURSAR_UNSET,
		.default_cpus_per_gpu = BURSAR_UNSET,
		.max_mb_per_cpu = memory(from->max_mem_per_cpu, slurm_conf.max_mem_per_cpu, true),
		.max_cpus_per_node = limit32(from->max_cpus_per_node),
#if SINCE(23, 2)
		.max_cpus_per_socket = limit32(from->max_cpus_per_socket),
#else
		.max_cpus_per_socket = BURSAR_UNSET,
#endif
		.grain = grain(consumed),
		.exclusive = from->max_share == 0,
		.forces_sharing = (from->max_share & SHARED_FORCE) && (from->max_share & ~SHARED_FORCE) > 1,
		.may_grow = may_grow(from),
		.allows_core_spec = slurm_conf.conf_flags & CONF_FLAG_ASRU,
		.fills_sockets = slurm_conf.select_type_param & CR_CORE_DEFAULT_DIST_BLOCK,
		.takes_least_loaded = (from->flags & PART_FLAG_LLN) || (slurm_conf.select_type_param & CR_LLN),
		.is_default = from == default_part_loc,
		/* A partition that is down still queues jobs, and runs them when it is up. */
		.closed = !(from->state_up & PARTITION_SUBMIT),
		.ignores_memory = !(consumed & CR_MEMORY),
		.one_task_per_core = slurm_conf.select_type_param & CR_ONE_TASK_PER_CORE,
		.preemptible = has(slurm_conf.preempt_type, "partition_prio") && (preempt_mode & ~PREEMPT_MODE_GANG) &&
			       list_for_each_ro(part_list, find_higher_tier, &tier) < 0,
	};

	if (slurm_conf.job_defaults_list)
		list_for_each_ro(slurm_conf.job_defaults_list, take_gpu_default, &to);
	if (from->job_defaults_list)
		list_for_each_ro(from->job_defaults_list, take_gpu_default, &to);
	/* From 23.02, Slurm checks the lists of accounts only where associations are enforced. */
	if (SINCE(23, 2) && !(accounting_enforce & ACCOUNTING_ENFORCE_ASSOCS))
		to.allow_accounts = to.deny_accounts = NULL;
	return to;
}

size_t bursar_partitions(struct bursar_partition *list, size_t room)
{
	struct filling filling = { .list = list, .room = room };

	list_for_each_ro(part_list, take_record, &filling);
	for (size_t i = 0; i < MIN(filling.count, room); i++)
		list[i] = describe(list[i].record);
	return filling.count;
}

static int find_gpus(void *item, void *found)
{
	const gres_state_t *gres = item;

	if (gres->gres_name && !strcmp(gres->gres_name, "gpu"))
		*(const gres_node_state_t **) found = gres->gres_data;
	return 0;
}

/* It has a bit for each socket that has a GPU bound to it. It is 0 unless each GPU is bound to the cores of one socket. */
static uint64_t gpu_socket_mask(const node_record_t *node)
{
	const gres_node_state_t *gpus = NULL;
	uint64_t sockets = 0;

	if (node->gres_list && node->cores && node->tot_sockets > 1)
		list_for_each_ro(node->gres_list, find_gpus, &gpus);
	for (int i = 0; gpus && gpus->topo_core_bitmap && i < gpus->topo_cnt; i++) {
		bitstr_t *cores = gpus->topo_core_bitmap[i];
		int64_t first = cores ? bit_ffs(cores) : -1;

		if (first < 0 || first / node->cores != bit_fls(cores) / node->cores)
			return 0;
		sockets |= UINT64_C(1) << first / node->cores % 64;
	}
	return sockets;
}

/* Slurm schedules by what is configured, whatever a node reports. */
static struct bursar_node describe_node(const node_record_t *node, int index)
{
	const config_record_t *config = node->config_ptr;
	uint64_t cpus = node->cpus_efctv ? MIN(node->cpus_efctv, config->cpus) : config->cpus;
	uint64_t specialised_memory = MIN(node->mem_spec_limit, config->real_memory);

	return (struct bursar_node) {
		.index = index,
		.weight = config->weight,
		.name = node->name,
		.cpus = cpus,
		.specialised_cpus = config->cpus - cpus,
		.specialised_list = node->node_spec_bitmap ? node->cpu_spec_list : NULL,
		.threads_per_core = node->tpc,
		.sockets = config->tot_sockets,
		.memory_mb = config->real_memory - specialised_memory,
		.specialised_memory_mb = specialised_memory,
		.disk_mb = config->tmp_disk,
		.gpu_socket_mask = gpu_socket_mask(node),
		.gres = node->gres ? node->gres : config->gres,
		.features = node->features,
	};
}

size_t bursar_nodes(struct bursar_node *list, size_t room)
{
	size_t count = 0;

	for (int i = 0; i < node_record_count; i++) {
		const node_record_t *node = node_record_table_ptr[i];

		if (node && node->config_ptr && count++ < room)
			list[count - 1] = describe_node(node, i);
	}
	has_free_places = count < (size_t) node_record_count;
	return count;
}

size_t bursar_node_ranges(const void *nodes, struct bursar_node_range *list, size_t room)
{
	bitstr_t *bits = (bitstr_t *) nodes;
	uint32_t size = bits ? MIN(bit_size(bits), node_record_count) : 0;
	size_t count = 0;

	for (uint32_t start = 0, end; start < size; start = end + 1) {
		for (end = start; end < size && bit_test(bits, end);)
			end++;
		if (end > start && count++ < room)
			list[count - 1] = (struct bursar_node_range) { .start = start, .end = end };
	}
	return count;
}
