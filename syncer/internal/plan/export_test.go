package plan

const (
	PhaseCount = phaseCount
	StepCount  = stepCount
)
