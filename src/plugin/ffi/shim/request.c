/* What a job asks for: read from a request or from a job's record, and written back to a request. */
#include "request.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DESCRIBED_TEXTS(X) \
	X(BURSAR_ACCOUNT, account) X(BURSAR_PARTITION, partition) X(BURSAR_QOS, qos) X(BURSAR_NAME, name) \
	X(BURSAR_RESERVATION, reservation) X(BURSAR_FEATURES, features) X(BURSAR_LICENSES, licenses) \
	X(BURSAR_WORK_DIR, work_dir) X(BURSAR_COMMENT, comment) X(BURSAR_WCKEY, wckey) X(BURSAR_MAIL_USER, mail_user) \
	X(BURSAR_NODE_LIST, req_nodes) X(BURSAR_EXCLUDE, exc_nodes) X(BURSAR_OUTPUT, std_out) X(BURSAR_ERROR, std_err) \
	X(BURSAR_PREFER, prefer) GRES_TEXTS(X)

/* A request and a record have these under the same names. */
#define GRES_TEXTS(X) \
	X(BURSAR_GRES_PER_JOB, tres_per_job) X(BURSAR_GRES_PER_NODE, tres_per_node) \
	X(BURSAR_GRES_PER_SOCKET, tres_per_socket) X(BURSAR_GRES_PER_TASK, tres_per_task) \
	X(BURSAR_CPUS_PER_GRES, cpus_per_tres) X(BURSAR_MEMORY_PER_GRES, mem_per_tres)

#define READ_TEXT(field, member) request->texts[field] = from->member;

static uint64_t count32(uint32_t value)
{
	return value ? limit32(value) : BURSAR_UNSET;
}

static uint64_t count16(uint16_t value)
{
	return value && value < NO_VAL16 ? value : BURSAR_UNSET;
}

/* "No limit" is a choice, since it overrides the site's one task to a core. */
static uint64_t tasks_per_core(uint16_t value)
{
	return value == INFINITE16 ? value : count16(value);
}

static uint64_t minutes(uint32_t value)
{
	return value == INFINITE ? 0 : count32(value);
}

static uint64_t minutes_to_deadline(time_t deadline, time_t submitted)
{
	return deadline > submitted ? (deadline - submitted + 59) / 60 : 1;
}

static void clear(struct bursar_request *request)
{
	for (int i = 0; i < BURSAR_TEXTS; i++)
		request->texts[i] = NULL;
	for (int i = 0; i < BURSAR_COUNTS; i++)
		request->counts[i] = BURSAR_UNSET;
}

static void read_memory(uint64_t memory, uint64_t *counts)
{
	if (memory != NO_VAL64)
		counts[(memory & MEM_PER_CPU) ? BURSAR_MEMORY_PER_CPU : BURSAR_MEMORY_PER_NODE] = memory & ~MEM_PER_CPU;
}

static void read_core_spec(uint16_t spec, uint64_t *counts)
{
	if (spec >= NO_VAL16)
		return;
	counts[(spec & CORE_SPEC_THREAD) ? BURSAR_THREAD_SPEC : BURSAR_CORE_SPEC] = spec & ~CORE_SPEC_THREAD;
	/* Such a job takes whole nodes, unless Slurm ignores the option. */
	if (slurm_conf.conf_flags & CONF_FLAG_ASRU)
		counts[BURSAR_EXCLUSIVE] = 1;
}

static void read_distribution(uint32_t distribution, uint16_t plane_size, uint64_t *counts)
{
	uint32_t over_sockets = distribution & SLURM_DIST_SOCKMASK & SLURM_DIST_STATE_BASE;

	if (distribution == NO_VAL)
		return;
	if ((distribution & SLURM_DIST_STATE_BASE) == SLURM_DIST_PLANE) {
		counts[BURSAR_PLANE_SIZE] = count16(plane_size);
		counts[BURSAR_FILLS_SOCKETS] = 1;
	} else if (over_sockets && over_sockets != SLURM_DIST_UNKNOWN) {
		counts[BURSAR_FILLS_SOCKETS] = over_sockets == SLURM_DIST_SOCKBLOCK;
	}
}

/* The scheduler writes a partition's DefCpuPerGPU and DefMemPerGPU into the record, without the prefix of a user's own. */
static const char *given_per_gres(const char *list)
{
	return list && !strncmp(list, "gres", strlen("gres")) ? list : NULL;
}

/* Later releases work out a count of tasks for the fewest nodes, which must not pass for one that the user gave. */
static void forget_derived_tasks(uint64_t flags, uint64_t *counts)
{
	uint64_t nodes = counts[BURSAR_MIN_NODES], each = counts[BURSAR_TASKS_PER_NODE];

	if ((flags & JOB_NTASKS_SET) || (nodes == BURSAR_UNSET && each == BURSAR_UNSET))
		return;
	if (counts[BURSAR_TASKS] == (nodes == BURSAR_UNSET ? 1 : nodes) * (each == BURSAR_UNSET ? 1 : each))
		counts[BURSAR_TASKS] = BURSAR_UNSET;
}

static void read_arguments(uint32_t count, char **words, uint64_t *counts)
{
	counts[BURSAR_ARGUMENTS] = counts[BURSAR_ARGUMENT_BYTES] = 0;
	for (uint32_t i = 1; words && i < count && words[i]; i++) {
		counts[BURSAR_ARGUMENTS]++;
		counts[BURSAR_ARGUMENT_BYTES] += strlen(words[i]);
	}
}

void bursar_read_description(const struct bursar_description *description, bool is_update, struct bursar_request *request)
{
	const job_desc_msg_t *from = (const job_desc_msg_t *) description;
	uint64_t *counts = request->counts;

	clear(request);
	DESCRIBED_TEXTS(READ_TEXT)
	counts[BURSAR_TIME_LIMIT] = minutes(from->time_limit);
	counts[BURSAR_TIME_MIN] = minutes(from->time_min);
	if (from->deadline && from->deadline != NO_VAL)
		counts[BURSAR_DEADLINE] = minutes_to_deadline(from->deadline, time(NULL));
	if (from->begin_time > 0)
		counts[BURSAR_BEGIN_TIME] = from->begin_time;
	counts[BURSAR_MIN_NODES] = count32(from->min_nodes);
	counts[BURSAR_MAX_NODES] = count32(from->max_nodes);
	counts[BURSAR_TASKS] = count32(from->num_tasks);
	counts[BURSAR_TASKS_PER_NODE] = count16(from->ntasks_per_node);
	counts[BURSAR_TASKS_PER_SOCKET] = count16(from->ntasks_per_socket);
	counts[BURSAR_TASKS_PER_CORE] = tasks_per_core(from->ntasks_per_core);
	counts[BURSAR_TASKS_PER_GPU] = count16(from->ntasks_per_tres);
	counts[BURSAR_CPUS_PER_TASK] = count16(from->cpus_per_task);
	counts[BURSAR_MIN_CPUS] = count32(from->min_cpus);
	counts[BURSAR_MIN_CPUS_PER_NODE] = count16(from->pn_min_cpus);
	counts[BURSAR_THREADS_PER_CORE] = count16(from->threads_per_core);
	counts[BURSAR_SOCKETS_PER_NODE] = count16(from->sockets_per_node);
	counts[BURSAR_CORES_PER_SOCKET] = count16(from->cores_per_socket);
	counts[BURSAR_DISK_PER_NODE] = count32(from->pn_min_tmp_disk);
	counts[BURSAR_CONTIGUOUS] = count16(from->contiguous);
	read_memory(from->pn_min_memory, counts);
	if (from->shared != NO_VAL16)
		counts[BURSAR_EXCLUSIVE] = from->shared == JOB_SHARED_NONE;
	read_core_spec(from->core_spec, counts);
	if (from->overcommit != NO_VAL8)
		counts[BURSAR_OVERCOMMIT] = from->overcommit != 0;
	if (from->requeue != NO_VAL16)
		counts[BURSAR_REQUEUE] = from->requeue != 0;
	if (is_update)
		return;
	forget_derived_tasks(from->bitflags, counts);
	read_distribution(from->task_dist, from->plane_size, counts);
	counts[BURSAR_SPREAD] = !!(from->bitflags & SPREAD_JOB);
	counts[BURSAR_ENFORCES_BINDING] = !!(from->bitflags & GRES_ENFORCE_BIND);
	/* A job that reboots its nodes has them to itself. */
	if (count16(from->reboot) != BURSAR_UNSET)
		counts[BURSAR_EXCLUSIVE] = 1;
	/* In an update, array_inx is the number of tasks that may run at once. */
	request->texts[BURSAR_ARRAY] = from->array_inx;
	request->texts[BURSAR_SUBMIT_HOST] = from->alloc_node;
	counts[BURSAR_UID] = from->user_id;
	counts[BURSAR_INTERACTIVE] = !from->script;
	read_arguments(from->argc, from->argv, counts);
}

static void read_details(const job_record_t *job, const details_t *from, struct bursar_request *request)
{
	uint64_t *counts = request->counts;

	READ_TEXT(BURSAR_FEATURES, features)
	READ_TEXT(BURSAR_PREFER, prefer)
	READ_TEXT(BURSAR_WORK_DIR, work_dir)
	READ_TEXT(BURSAR_NODE_LIST, req_nodes)
	READ_TEXT(BURSAR_EXCLUDE, exc_nodes)
	READ_TEXT(BURSAR_OUTPUT, std_out)
	READ_TEXT(BURSAR_ERROR, std_err)
	if (job->deadline && job->deadline != NO_VAL)
		counts[BURSAR_DEADLINE] = minutes_to_deadline(job->deadline, from->submit_time);
	if (from->begin_time > 0)
		counts[BURSAR_BEGIN_TIME] = from->begin_time;
	/* Slurm has filled in its defaults, which must not pass for what the user gave. */
	counts[BURSAR_MAX_NODES] = count32(from->max_nodes);
#ifdef JOB_IMPLICIT_MAX_NODES
	if (job->bit_flags & JOB_IMPLICIT_MAX_NODES)
		counts[BURSAR_MAX_NODES] = BURSAR_UNSET;
#endif
	if (from->min_nodes > 1 || counts[BURSAR_MAX_NODES] != BURSAR_UNSET)
		counts[BURSAR_MIN_NODES] = count32(from->min_nodes);
	if (from->num_tasks > 1 || (job->bit_flags & JOB_NTASKS_SET))
		counts[BURSAR_TASKS] = count32(from->num_tasks);
	counts[BURSAR_TASKS_PER_NODE] = count16(from->ntasks_per_node);
	counts[BURSAR_TASKS_PER_GPU] = count16(from->ntasks_per_tres);
	if (from->orig_cpus_per_task > 1 || (job->bit_flags & JOB_CPUS_SET))
		counts[BURSAR_CPUS_PER_TASK] = count16(from->orig_cpus_per_task);
	counts[BURSAR_MIN_CPUS] = count32(from->orig_min_cpus);
	counts[BURSAR_MIN_CPUS_PER_NODE] = count32(from->orig_pn_min_cpus);
	if (from->mc_ptr) {
		counts[BURSAR_TASKS_PER_SOCKET] = count16(from->mc_ptr->ntasks_per_socket);
		counts[BURSAR_TASKS_PER_CORE] = tasks_per_core(from->mc_ptr->ntasks_per_core);
		counts[BURSAR_THREADS_PER_CORE] = count16(from->mc_ptr->threads_per_core);
		counts[BURSAR_SOCKETS_PER_NODE] = count16(from->mc_ptr->sockets_per_node);
		counts[BURSAR_CORES_PER_SOCKET] = count16(from->mc_ptr->cores_per_socket);
		read_distribution(from->task_dist, from->mc_ptr->plane_size, counts);
	}
	counts[BURSAR_DISK_PER_NODE] = count32(from->pn_min_tmp_disk);
	counts[BURSAR_CONTIGUOUS] = count16(from->contiguous);
	counts[BURSAR_SPREAD] = !!(job->bit_flags & SPREAD_JOB);
	counts[BURSAR_ENFORCES_BINDING] = !!(job->bit_flags & GRES_ENFORCE_BIND);
	read_core_spec(from->core_spec, counts);
	if (job->bit_flags & JOB_MEM_SET)
		read_memory(from->orig_pn_min_memory, counts);
	/* Before 24.05 this is not a set of bits, and 3 means --exclusive=mcs. */
	if (SINCE(24, 5) ? from->whole_node & WHOLE_NODE_REQUIRED : from->whole_node == WHOLE_NODE_REQUIRED)
		counts[BURSAR_EXCLUSIVE] = 1;
	counts[BURSAR_OVERCOMMIT] = from->overcommit == 1;
	counts[BURSAR_REQUEUE] = from->requeue != 0;
	forget_derived_tasks(job->bit_flags, counts);
	read_arguments(from->argc, from->argv, counts);
}

void read_record(const job_record_t *from, struct bursar_request *request)
{
	bool is_pending = IS_JOB_PENDING(from) && !from->nodes;

	clear(request);
	GRES_TEXTS(READ_TEXT)
	request->texts[BURSAR_CPUS_PER_GRES] = given_per_gres(from->cpus_per_tres);
	request->texts[BURSAR_MEMORY_PER_GRES] = given_per_gres(from->mem_per_tres);
	READ_TEXT(BURSAR_ACCOUNT, account)
	READ_TEXT(BURSAR_NAME, name)
	READ_TEXT(BURSAR_RESERVATION, resv_name)
	READ_TEXT(BURSAR_LICENSES, licenses)
	READ_TEXT(BURSAR_COMMENT, comment)
	READ_TEXT(BURSAR_WCKEY, wckey)
	READ_TEXT(BURSAR_MAIL_USER, mail_user)
	READ_TEXT(BURSAR_SUBMIT_HOST, alloc_node)
	/* `partition` stays a list once the job runs. */
	request->texts[BURSAR_PARTITION] = from->part_ptr && !is_pending ? from->part_ptr->name : from->partition;
	request->texts[BURSAR_QOS] = from->qos_ptr ? from->qos_ptr->name : NULL;
#if SINCE(24, 11)
	if (is_pending && from->qos_list && from->details && from->details->qos_req)
		request->texts[BURSAR_QOS] = from->details->qos_req;
#endif
	request->texts[BURSAR_USER] = from->assoc_ptr ? from->assoc_ptr->user : NULL;
	request->counts[BURSAR_UID] = from->user_id;
	request->counts[BURSAR_INTERACTIVE] = !from->batch_flag;
	request->counts[BURSAR_SUBMITTED] = 1;
	request->counts[BURSAR_TIME_LIMIT] = minutes(from->time_limit);
	request->counts[BURSAR_TIME_MIN] = minutes(from->time_min);
	if (from->limit_set.time == ADMIN_SET_LIMIT)
		request->counts[BURSAR_TIME_BY_OPERATOR] = 1;
	if (from->array_recs && from->array_recs->task_cnt)
		request->counts[BURSAR_ARRAY_TASKS] = from->array_recs->task_cnt;
	if (from->details)
		read_details(from, from->details, request);
}

/* An entry needs no prefix if it has one, or if it is for CPUs. The name of a GRES may begin with the same letters. */
static bool needs_prefix(const char *entry)
{
	size_t length = strcspn(entry, ":/=,");

	return entry[length] != '/' && strncmp(entry, "gres:", strlen("gres:")) && (length != strlen("cpu") || strncmp(entry, "cpu", length));
}

/* A copy for Slurm to free, in which each entry has the prefix that this release expects. */
static char *prefixed_gres(const char *list)
{
	char *spelt = calloc(strlen(list) + 1, sizeof(GRES_PREFIX)), *end = spelt, *copy;

	for (const char *at = list; spelt && *at; at++) {
		if ((at == list || at[-1] == ',') && needs_prefix(at))
			end = stpcpy(end, GRES_PREFIX);
		*end++ = *at;
	}
	copy = xstrdup(spelt);
	free(spelt);
	return copy;
}

void bursar_write_text(struct bursar_description *description, enum bursar_text field, const char *text, bool is_update)
{
	job_desc_msg_t *to = (job_desc_msg_t *) description;
	char **member = NULL;

#define FIND_TEXT(which, name) if (field == which) member = &to->name;
	DESCRIBED_TEXTS(FIND_TEXT)
	if (!member)
		return;
	xfree(*member);
	/* In an update, NULL leaves a field as it is, and an empty text clears it. */
	if (*text || is_update)
		*member = field >= BURSAR_GRES_PER_JOB ? prefixed_gres(text) : xstrdup(text);
}

static uint32_t within32(uint64_t count)
{
	return count == BURSAR_UNSET ? NO_VAL : MIN(count, NO_VAL - 1);
}

static uint16_t within16(uint64_t count)
{
	return count == BURSAR_UNSET ? NO_VAL16 : MIN(count, NO_VAL16 - 1);
}

void bursar_write_count(struct bursar_description *description, enum bursar_count field, uint64_t count)
{
	job_desc_msg_t *to = (job_desc_msg_t *) description;

	switch (field) {
	case BURSAR_TIME_LIMIT:
		to->time_limit = count ? within32(count) : INFINITE;
		break;
	case BURSAR_TIME_MIN:
		to->time_min = count ? within32(count) : INFINITE;
		break;
	case BURSAR_MIN_NODES:
		to->min_nodes = within32(count);
		break;
	case BURSAR_MAX_NODES:
		to->max_nodes = within32(count);
		break;
	case BURSAR_TASKS:
		to->num_tasks = within32(count);
		to->bitflags |= JOB_NTASKS_SET;
		break;
	case BURSAR_TASKS_PER_NODE:
		to->ntasks_per_node = within16(count);
		break;
	case BURSAR_CPUS_PER_TASK:
		to->cpus_per_task = within16(count);
		to->bitflags = count == BURSAR_UNSET ? to->bitflags & ~JOB_CPUS_SET : to->bitflags | JOB_CPUS_SET;
		break;
	case BURSAR_MIN_CPUS:
		to->min_cpus = within32(count);
		break;
	case BURSAR_MIN_CPUS_PER_NODE:
		to->pn_min_cpus = within16(count);
		break;
	case BURSAR_MEMORY_PER_NODE:
	case BURSAR_MEMORY_PER_CPU:
		/* They share a field, so the one that is unset must leave it alone. */
		if (count != BURSAR_UNSET)
			to->pn_min_memory = MIN(count, MEM_PER_CPU / 2) | (field == BURSAR_MEMORY_PER_CPU && count ? MEM_PER_CPU : 0);
		break;
	case BURSAR_CORE_SPEC:
		/* The highest bit would make it a count of threads. */
		to->core_spec = MIN(count, CORE_SPEC_THREAD - 1);
		break;
	case BURSAR_EXCLUSIVE:
		to->shared = count == 1 ? JOB_SHARED_NONE : NO_VAL16;
		break;
	case BURSAR_REQUEUE:
		to->requeue = within16(count);
		break;
	default:
		break;
	}
}
