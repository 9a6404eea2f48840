"""Every constant that is about speed. No value here can make an answer wrong.

*Work* is counted in entries read, never in seconds, so that runs repeat. A *pass* reads the whole
model once. Brackets name the benchmark that set a value. Code reads these as `tuning.NAME` when it
runs, so that tests can send small models down the paths of large ones. The constants of rounding,
which must never be tuned, are in `proof/rounding.py`.
"""

# Threads and kernels
ENTRIES_PER_THREAD = 100_000  # below this, waking a thread costs more than it saves
TEAM_GAIN = 4  # how much less work serves a team, whose threads stay awake between its passes
SLICE = 2**15  # numbers that NumPy takes at once, where several steps follow each other
CALL_WORK = 20_000  # the Python around one kernel call
LONGEST_CALL = 200_000_000  # work between two looks at the clock
SECONDS_PER_ELEMENT = 3e-6  # of an interpreted kernel
INTERPRETED_SECONDS = 1.0  # before a process waits for the compiler
LOADING_SECONDS = 0.3  # about what loading Numba and the cached kernels takes
SOLVING_SECONDS = 9e-5, 2e-5  # interpreted, for each entry and row: in general; if moves are sure

# Synchronous sweeps
ELIMINATION_ENTRIES = 100_000  # the smallest model in which actions are eliminated [dense]
ELIMINATION_LENGTH = 4  # shorter rows cost less to read than to skip [queue]
REPEATED_ENTRIES = 500_000  # the smallest model in which repeated rows are looked for
REPEATS = 6  # rows for each distinct one, from which each is read only once [inventory]
WIDEST_POLICY_TABLE = 100  # longer rows stream well from where they are [dense]
FIRST_REDUCTION = 0.03  # of the residual, by sweeps, while the policy still changes [savings]
SWEEPS_PER_POLICY = 10, 60  # the least and the most, unless sweeps are cheap beside a backup
MOST_CHEAP_SWEEPS = 400  # [inventory]
SAMPLE = 2048  # states, from which a mean is estimated
ANDERSON_DEPTH = 3  # [forest]

# The automatic choice
SMALL_MODEL = 20_000  # work; below it, one call of the in-place kernel beats a loop [taxi]
DENSE_PASSES = 12  # the cube of the states, over the work, up to which a small model is eliminated
BATCH_ENTRIES = 500_000  # of the models that are solved side by side; they stay in a cache
DENSE_POLICIES = 30
SYNCHRONOUS_TRIAL = 12, 200  # passes to try, and passes still projected, before going in place
MIXING_TRIAL = 60, 500  # the same, on a graph that mixes fast [garnet]
BALL = 3000  # states, by which a graph is told to mix fast, or to be shallow
MIXING_DEPTH, SHALLOW_DEPTH = 7, 22  # steps to reach them; a square grid needs 39, and a cube 13
SHORT_HORIZON = 15  # the passes that as many sweeps as the horizon has steps may cost [forest]
KRYLOV_SWEEPS = 20  # for each policy, from which the Krylov method evaluates it sooner [battery]
IN_PLACE_TRIAL = 1000  # passes at least, before Gauss-Seidel gives way to the Krylov method [lake]
DEVICE_TRIAL = 50, 5000  # the same, before a GPU hands back to the host
NARROW_BAND = 16  # the longest move, in states, of a model that is nearly a line [chain]
WORK_BEFORE_COSTING = 1000, 100  # a factorisation, for each state: in general, and on a line
CHEAP_FACTORS = 200  # passes; dearer ones wait until the Krylov method has had as long
FACTORISATIONS = 6  # that policy iteration needs after a warm start [queue]

# Gauss-Seidel
BLOCK = 8192  # states whose chosen rows fit in a core's cache [lake]
BLOCK_SWEEPS = 30  # between two improvements [lake]
OVER_RELAXATION = 0.6  # [queue]
MOST_RATIO = 0.9  # of the changes in two rounds, for Aitken's method [consensus]
SURE_HOPS = 6  # states with one successor that a sweep may pass in one step [consensus]
COMPONENT_PATIENCE = 400_000  # work on one component before its passes are accelerated
FIRST_CALL = 200_000  # work; short even where kernels are interpreted
WIDEST_PADDED = 24  # rows up to this long are padded to one width, if that at most doubles them
MOST_IN_PLACE_THREADS = 8  # each holds its own copy of the values
ONE_WAY_SHARE = 0.3  # of states that a one-way component may read before updating them [wlan]

# The Krylov method
KRYLOV_STATE_WORK = 6  # in each iteration, beside that of its entries
LUMPING = 0.9  # more suits grids [walk], and less random graphs [regimes]
KRYLOV_REDUCTION = 3e-3  # of each policy's residual, while the true one keeps falling
KRYLOV_TIGHTENING = 0.7  # of that, for each policy in a row that does not halve the residual
KRYLOV_CALL = 40  # iterations between two looks at the residual
KRYLOV_PATIENCE = 200  # iterations that do not halve it, before a restart
KRYLOV_RESTARTS = 3
KRYLOV_ITERATIONS = 1000  # for one policy
FIRST_KRYLOV_ITERATIONS = 280  # on a shallow graph; beyond them, steps are damped [regimes]
KRYLOV_SETBACKS = 40  # policies in a row that do not halve the residual [torus]
BLOW_UP = 300  # times the least residual; after two such policies, corrections are damped
FIRST_DAMPING, DAMPED_REDUCTION = 0.01, 0.05  # [small_world]
SETTLED_POLICY = 0.01  # the share of states that change their action, below which damping eases
KRYLOV_TRIAL = 30, 1000  # iterations before factors are costed: in general, and on a shallow graph
SOLVES = 4  # that one factorisation serves, for a bias or an occupancy

# Factorising
ALWAYS_DENSE = 200  # states; NumPy alone solves these, so SciPy is not even imported
LARGEST_DENSE = 5000
MOST_HUBS = 100  # states with many neighbours, which are eliminated last [forest]
MOST_FILL = 60  # entries of the factors for each entry of the matrix
STEADY_RESTARTS, KEPT_DIRECTIONS = 200, 60  # of the last resort for a chain whose factors fill in
FIRST_POLICIES = 15  # before progress is judged, since one factorisation may outlast the patience
MOST_POLICIES = 300  # not counting those that are seen to earn more, under a discount
RELAXING_PASSES = 8  # in place, between two factorisations [lake]

# Giving up
PATIENCE = 3000  # passes before a slow method's projection is believed
LEAST_PATIENCE = 2000 * CALL_WORK
HOPELESS = 20  # times the patience: the projected work at which a method stops
MOST_ATTEMPTS = 12  # at the proof, for one equation
GUESSED_STEPS = 2000  # in an undiscounted episode, until a proof has measured them
WEIGHTS_EFFORT = 0.3  # the patience of a search for the proof's weights, beside the solve's
TIES_EFFORT = 0.1
MOST_WALKED_STEPS = 10**6  # repeated steps of a horizon that may be walked after all
RATIONAL_ENTRIES = 200_000
RATIONAL_WORK = 2e7  # roughly microseconds

# Policies that can linger almost for ever [FrozenLake 500x500]
NEARLY_UNDISCOUNTED = 1 - 2e-5
ROUGH_STEPS = 20  # for GUESSED_STEPS, since the first values may serve only to find the plateaus
NEARLY_FREE = 1e-5  # a reward, beside the largest
STEP_PENALTY = 2e-6  # of the tolerance, so that episodes of 100,000 steps lose a fifth of it
FLAT = 2e-4, 4e-3, 8e-2  # of the tolerance, in turn: far above the penalty, and so the residuals

# Average reward
GAIN_ROUNDS = 40
FIRST_HORIZONS = 1e5, 1e2  # of the discounted equations that improve one potential, and several
GAIN_PROGRESS = 300  # by which a round must narrow the bounds, or else the horizon grows [regimes]
SWEPT_HORIZON = 1e10  # where only sweeps can run, which a long one does not slow
LONGEST_HORIZON = 1e13
LOOKAHEAD = 1e7  # steps, when looking for a policy with a better bias
SMALL_BIAS = 200_000  # work; below it, even a policy with one class is improved on its bias
FAIR_ROUNDS = 4  # of dropping the worst rows from a set of loops, before all doubtful ones go
POWER_STEPS = 50  # to find a state that is often visited
REFINEMENTS = 8  # of a linear solve

# The GPU
DEVICE_BLOCK = 2**26  # entries; bounds the temporaries, and keeps a block's offsets within 32 bits
DEVICE_THREADS = 256  # in a block of the grid

# Models from rules
RULE_SLICE = 2**17  # cells in one call of a rule, so that it works in a cache [perishable]
PAIRS_AT_ONCE = 2**19  # of a model that changes with the step, built together
APART_CASES, APART_NOISE = 20_000, 16  # the fewest rows, and most values of noises, for which
# chances and outcomes that depend on different variables are stored apart [airline]
POST_DECISION_STATES = 4  # for each pair; beyond that, a group's rows are not worth sharing
VECTOR_SPEED = 8  # how many of a stage's products take as long as one sparse entry
WRITTEN_WORK = 20_000  # a model with fewer pairs and cells is written out, if that stays small
WRITTEN_ENTRIES = 300_000
SWEEPS_PER_SAVING = 9  # for each policy, times the share of a backup that a sweep saves [fleet]
FEW_SWEEPS_TRIAL = 30, 400  # in backups: before that method is judged, and the most it may need
LONG_RUN = 200  # steps, after which values that keep growing are taken out of the rewards
SHORTEST_RUN = 16  # steps between two such times
VALUES_AT_ONCE = 2**17  # of the steps of a horizon that one call takes, so that they fit a cache
KEPT_VALUES = 2**24  # of the later steps of a horizon, once one is asked for
WRITTEN_CHAIN = 2_000_000  # the transitions of a policy that are written out to find its bias
PLAIN_ERROR = 1e-9  # of values; beyond it, shared rows are worth refining in more precision
SHARED_EFFORT = 0.1  # the patience of sweeps, where written rows could take over

# Limits, doubt and soft choices
PRICE_ROUNDS = 100  # times the square of the number of totals
SERIES_TERMS = 150, 5000  # for a chain's visits: before solving, and before writing out shared rows
NEWTON_REDUCTION = 0.03  # of the residual, by each ordinary solve, while the rounds make progress
NEWTON_FAST = 0.2  # a round that reduces the residual by this needs no new factors after it [bus]
NEWTON_UNDERSHOOT = 50  # residuals, below the values, at which an undiscounted solve starts [grid]
NEWTON_PATIENCE = 100  # rounds in which the residual may fail to fall
NEWTON_EFFORT = 0.3  # of each ordinary solve
NEWTON_CHEAP_FACTORS = 400  # work for each entry: below it, factors beat a try of sweeps [bus]
NEWTON_QUICK_FACTORS = 2e7  # work; planning such factors anew takes longer than making them [bus]
SANDWICHES = 5
SANDWICH_SHARE = 2e-6  # of the tolerance, for each step: enough for episodes of 200,000 steps
SANDWICH_FLAT = 2e-4  # of the tolerance: a smaller change of value along a cycle counts as none
SANDWICH_ASTRAY = 1e4  # times the tolerance: an upper bound this far above the lower is given up
REACH_WARMING = 10  # iterations towards the ordinary probabilities, of which only 0s and 1s matter
