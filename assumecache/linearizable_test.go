package assumecache_test

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/tandem/tandem/assumecache"
)

// register is the sequential model of one object: its version, and the assumption on that version, if any.
type register struct{ version, assumption int }

type call struct {
	verb string
	register
}

var registerModel = porcupine.Model{
	Init: func() any { return register{version: 1} },
	Step: func(state, input, output any) (bool, any) {
		now, in := state.(register), input.(call)
		switch in.verb {
		case "read":
			return output == now, now
		case "assume":
			if now.assumption == 0 && now.version == in.version {
				return output == true, in.register
			}
			return output == false, now
		case "restore":
			if now.assumption == in.assumption {
				now.assumption = 0
			}
		default: // An event, a record or a commit.
			if in.version > now.version {
				now = register{version: in.version}
			}
		}
		return true, now
	},
}

func (r register) volume() *volume {
	v := pv("a", "u", r.version, "gold")
	v.Generation = int64(r.assumption)
	return v
}

// registerOf gives the zero register, which the model never holds, for anything but one volume.
func registerOf(list []*volume, err error) register {
	if err != nil || len(list) != 1 {
		return register{}
	}
	version, _ := strconv.Atoi(list[0].ResourceVersion)
	return register{version, int(list[0].Generation)}
}

func TestConcurrentUseIsLinearizable(t *testing.T) {
	const workers, steps = 4, 60
	for seed := range uint64(20) {
		r := newRig(t, assumecache.Options{}, register{version: 1}.volume())
		var ticks, versions atomic.Int64
		versions.Store(1)
		var mu sync.Mutex
		var history []porcupine.Operation
		do := func(in call, run func() any) any {
			start := ticks.Add(1)
			runtime.Gosched()
			out := run()
			end := ticks.Add(1)
			mu.Lock()
			defer mu.Unlock()
			history = append(history, porcupine.Operation{Input: in, Call: start, Output: out, Return: end})
			return out
		}
		readers := []func() ([]*volume, error){
			func() ([]*volume, error) { v, err := r.Get(key("a")); return []*volume{v}, err },
			r.List,
			func() ([]*volume, error) { return r.ByClass("gold") },
			func() ([]*volume, error) { return r.ByIndex(plainIndex, "gold") },
		}
		var group sync.WaitGroup
		group.Go(func() {
			for step := range steps {
				next := register{version: int(versions.Add(1))}
				do(call{"event", next}, func() any {
					if step%4 == 0 {
						r.relist(next.version, next.volume())
					} else {
						r.put(next.volume())
					}
					return nil
				})
				r.deliver()
			}
		})
		for worker := range workers {
			group.Go(func() {
				random := rand.New(rand.NewPCG(seed, uint64(worker)))
				for step := range steps {
					mine := do(call{verb: "read"}, func() any { return registerOf(readers[random.IntN(len(readers))]()) }).(register)
					mine.assumption = 1 + worker*steps + step
					var a *assumecache.Assumption[*volume]
					do(call{"assume", mine}, func() any { a, _ = r.Assume(mine.volume()); return a != nil })
					switch choice := random.IntN(4); {
					case a != nil && choice < 2:
						do(call{"restore", mine}, func() any { a.Restore(); return nil })
					case a != nil:
						next := register{version: int(versions.Add(1))}
						do(call{"commit", next}, func() any { return a.Commit(next.volume()) })
					case choice == 0:
						next := register{version: int(versions.Add(1))}
						do(call{"record", next}, func() any { return r.RecordUpdate(next.volume()) })
					}
				}
			})
		}
		group.Wait()
		if !porcupine.CheckOperations(registerModel, history) {
			t.Fatalf("seed %d: no order of the %d calls explains their results", seed, len(history))
		}
	}
}
