description: A few keys that change all the time, so that reads and writes race.
rate: 600
keys: 40
zipf: 0
mix: {read: 75, update: 25}
sessions: 4
probes: {rate: 0}
