"""Every constant of tuning, with its reason."""

from deciban.families.leave_one_out import Hyperparameters

MOST_ROWS = 40_000
MOST_CELLS = 4_000_000
MOST_TEXT = 6 << 20
FEWEST_ROWS = 300
LONGEST_TEXT_SHARE = 1 / 20
RARE_CLASS_SHARE = 0.5
HELD_OUT_SCORES = 150_000
HELD_OUT_ROWS = 3000, 20_000
FEWEST_HELD_OUT = 100
MOST_EVIDENCE = 40_000_000
FEWEST_GROUPS = 20
MOST_ALIKE = 10.0
LARGEST_SCALE = 1e20

FEWEST_DISTINCT = 50
FEWEST_COLUMNS = 3
MOST_DISAGREEING = 0.2
IMPROBABLE = 0.05

FAMILIES = Hyperparameters(
    folds=10,
    strengths=(0.5, 2.0, 8.0),
    backoff=0.7,
    kernel_widths={12.0: 0.0, 4.0: 1.7, 1.5: 3.5, 0.0: 7.0},
    variance_floor=1e-3,
    variance_pooling=20.0,
    fewest_for_gaussian=50,
    gaussian_distinct=(200, 16, 0.25),
    bag_weight=0.5,
    joint_strength=3.0,
    joint_overlap=0.75,
    word_ngrams=2,
    character_ngrams=(1, 5),
    short_text=600,
    text_glance=500,
    text_alphas=(0.02, 0.2, 2.0),
    text_damping=0.55,
    length_power=0.75,
)
RIVAL_MARGIN = 1.0

COLUMN_L2 = 3.0
OTHER_L2 = 2.0
OFFSET_L2 = 1.0
LEVEL, LEVEL_L2 = 0.7, 4.0
LUCK_ROWS = 400
TRUSTED_ROWS = 80
LUCK_L1 = 1.0
WIDE_COLUMNS, WIDE_ROWS_PER_COLUMN = 100, 4
FLOOR_ROWS = 200
WRONG_ROWS = 0.5
STRATIFIED = 2.0
USUAL_CURVATURE = 0.1
FIRST_TOTAL_WEIGHT = 3.0
OPTIMISER = {"maxiter": 100, "ftol": 3e-4, "gtol": 0.02, "maxcor": 20}

LEAST_SCORES = {2: 2.6, 3: 3.2}
JOINT_L1 = 1.0
LEAST_AGREEMENT = 1.0
MOST_TRIED = 75
MOST_JOINT_TERMS = 60
MOST_AXES = 24
AXIS_BINS = 3, 12
MOST_KEYS = 48
MOST_TRIPLES = 300
MOST_JOINT_COUNTS = 100_000

GIVEAWAY = 0.94
FEWEST_FOR_GIVEAWAY = 30
