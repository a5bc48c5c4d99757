-- The baseline for the mixed case. It finds the default account and time limit, and prices the job on the dearest kind
-- of node that can hold it. Like the plain filter, it keeps no record and never frees a hold.
local kinds = {
  mixed = {
    { cpus = 32, megabytes = 512000, gpu = "a100", gpus = 4, gpu_rate = 60 },
    { cpus = 64, megabytes = 256000, gpu = "l40s", gpus = 4, gpu_rate = 25 },
    { cpus = 112, megabytes = 512000, gpus = 0, gpu_rate = 0 },
  },
}
local megabytes_per_cpu = 4000
local grants = {}
for number = 1, 2000 do
  grants["p" .. number] = { first = 0, last = 4102444800, left = 1e9 }
end

local function given(value, mark, default)
  return value and value < mark and value or default
end

local function rate_of(job, partition)
  local nodes = given(job.min_nodes, slurm.NO_VAL, 1)
  local cpus = given(job.num_tasks, slurm.NO_VAL, nodes) * given(job.cpus_per_task, slurm.NO_VAL16, 1)
  local megabytes = job.min_mem_per_node
  megabytes = megabytes and megabytes * nodes or cpus * (job.min_mem_per_cpu or megabytes_per_cpu)
  local gpu, gpus = (job.tres_per_node or ""):match("gpu:?(%a?%w-):?(%d+)$")
  gpus = tonumber(gpus) or 0
  local dearest
  for _, kind in ipairs(kinds[partition] or {}) do
    if cpus <= nodes * kind.cpus and megabytes <= nodes * kind.megabytes and gpus <= kind.gpus
      and (gpus == 0 or gpu == "" or gpu == kind.gpu) then
      dearest = math.max(dearest or 0, cpus + megabytes / 8192 + nodes * gpus * kind.gpu_rate)
    end
  end
  return dearest
end

function slurm_job_submit(job, partitions)
  local partition, grant, now = job.partition, grants[job.account or job.default_account], os.time()
  local rate = rate_of(job, partition)
  local cost = rate and rate * (given(job.time_limit, slurm.NO_VAL) or partitions[partition].default_time) / 60
  if not (cost and grant and grant.first <= now and now <= grant.last and cost <= grant.left) then
    slurm.log_user("no grant pays for this job")
    return slurm.ERROR
  end
  grant.left = grant.left - cost
  return slurm.SUCCESS
end

function slurm_job_modify()
  return slurm.SUCCESS
end
