-- The baseline: a budget filter with nothing that it could do without. It keeps no record and never lets a hold go.
local shapes = {
  booster = { cpus = 32, gpus = 4, megabytes = 512000, megabytes_per_cpu = 16000 },
  dcgp = { cpus = 112, megabytes = 512000, megabytes_per_cpu = 4000 },
}
local grants = {}
for number = 1, 2000 do
  grants["p" .. number] = { first = 0, last = 4102444800, left = 1e9 }
end

local function given(value, mark, default)
  return value and value < mark and value or default
end

local function cost_of(job, shape)
  local nodes = given(job.min_nodes, slurm.NO_VAL, 1)
  local cpus = given(job.num_tasks, slurm.NO_VAL, nodes) * given(job.cpus_per_task, slurm.NO_VAL16, 1)
  local megabytes, gres = job.min_mem_per_node, job.tres_per_node
  megabytes = megabytes and megabytes * nodes or cpus * (job.min_mem_per_cpu or shape.megabytes_per_cpu)
  local worth = math.max(cpus / shape.cpus, megabytes / shape.megabytes)
  if gres and shape.gpus then
    worth = math.max(worth, nodes * (tonumber(gres:match("%d+$")) or 1) / shape.gpus)
  end
  return worth * shape.cpus * given(job.time_limit, slurm.NO_VAL, 1440) / 60
end

function slurm_job_submit(job)
  local shape, grant, now = shapes[job.partition or "dcgp"], grants[job.account or job.default_account], os.time()
  local cost = shape and cost_of(job, shape)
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
