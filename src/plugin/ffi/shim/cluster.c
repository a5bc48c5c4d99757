/* Partitions and nodes. */
#include "slurm.h"

#include <string.h>

int64_t bursar_partitions_changed(void)
{
	return last_part_update;
}

struct bursar_settings bursar_settings(void)
{
	return (struct bursar_settings) {
		.cluster = slurm_conf.cluster_name,
		.state_folder = slurm_conf.state_save_location,
		.enforces_associations = accounting_enforce & ACCOUNTING_ENFORCE_ASSOCS,
		.age_weight = slurm_conf.priority_weight_age,
		.association_weight = slurm_conf.priority_weight_assoc,
		.fair_share_weight = slurm_conf.priority_weight_fs,
		.size_weight = slurm_conf.priority_weight_js,
		.partition_weight = slurm_conf.priority_weight_part,
		.qos_weight = slurm_conf.priority_weight_qos,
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

static enum bursar_grain grain(const part_record_t *partition, uint16_t consumed)
{
	if (partition->max_share == 0 || has(slurm_conf.select_type, "linear"))
		return BURSAR_BY_NODE;
	return (consumed & CR_SOCKET) ? BURSAR_BY_SOCKET : (consumed & CR_CORE) ? BURSAR_BY_CORE : BURSAR_BY_CPU;
}

static int find_higher_tier(void *item, void *tier)
{
	return ((part_record_t *) item)->priority_tier > *(uint16_t *) tier ? -1 : 0;
}

static int take_record(void *item, void *state)
{
	struct filling *filling = state;

	if (filling->count < filling->room)
		((struct bursar_partition *) filling->list)[filling->count].record = item;
	filling->count++;
	return 0;
}

static struct bursar_partition describe(const part_record_t *from)
{
	uint16_t consumed = from->cr_type ? from->cr_type : slurm_conf.select_type_param;
	uint16_t preempt_mode = from->preempt_mode == NO_VAL16 ? slurm_conf.preempt_mode : from->preempt_mode;
	uint16_t tier = from->priority_tier;
	struct bursar_partition to = {
		.record = from,
		.name = from->name,
		.alternate = from->alternate,
		.allow_accounts = from->allow_accounts,
		.deny_accounts = from->deny_accounts,
		.allow_qos = from->allow_qos,
		.deny_qos = from->deny_qos,
		.default_minutes = from->default_time ? limit32(from->default_time) : BURSAR_UNSET,
		.max_minutes = limit32(from->max_time),
		.qos_minutes = from->qos_ptr ? enforced_minutes(from->qos_ptr->max_wall_pj) : BURSAR_UNSET,
		.min_nodes = from->min_nodes,
		.max_nodes = limit32(from->max_nodes),
		.nodes = from->total_nodes,
		.default_mb_per_cpu = memory(from->def_mem_per_cpu, slurm_conf.def_mem_per_cpu, true),
		.default_mb_per_node = memory(from->def_mem_per_cpu, slurm_conf.def_mem_per_cpu, false),
		.default_mb_per_gpu = BURSAR_UNSET,
		.default_cpus_per_gpu = BURSAR_UNSET,
		.max_mb_per_cpu = memory(from->max_mem_per_cpu, slurm_conf.max_mem_per_cpu, true),
		.grain = grain(from, consumed),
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
	/* From 23.02, Slurm minds the lists of accounts only where associations are enforced. */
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

size_t bursar_nodes(const void *record, struct bursar_node *list, size_t room)
{
	const part_record_t *partition = record;
	int64_t last = partition->node_bitmap ? MIN(bit_size(partition->node_bitmap), node_record_count) : 0;
	size_t count = 0;

	for (int64_t i = 0; i < last; i++) {
		const node_record_t *node = node_record_table_ptr[i];

		if (!bit_test(partition->node_bitmap, i) || !node || !node->config_ptr)
			continue;
		/* Slurm schedules by what is configured, whatever a node reports. */
		if (count < room)
			list[count] = (struct bursar_node) {
				.cpus = MIN(node->cpus_efctv ? node->cpus_efctv : node->config_ptr->cpus, partition->max_cpus_per_node),
				.threads_per_core = node->tpc,
				.sockets = node->config_ptr->tot_sockets,
				.memory_mb = node->config_ptr->real_memory - MIN(node->mem_spec_limit, node->config_ptr->real_memory),
				.gres = node->gres ? node->gres : node->config_ptr->gres,
				.features = node->features,
			};
		count++;
	}
	return count;
}

const char *bursar_reservation_partition(const char *name)
{
	const slurmctld_resv_t *reservation = find_resv_name((char *) name);

	return reservation ? reservation->partition : NULL;
}
