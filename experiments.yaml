# The experiments that `tnexp run NAME` knows. docs/experiments.md lists every key.
# `extends` copies an experiment from above, and `--set KEY=VALUE` overrides a key for one run.

fig4:
  description: "Figure 4: training NLL against rank on six tables"
  kind: likelihood
  datasets: [biofam, lymphography, spect, votes, tumor, flare] # names, or paths to tables
  models: [hmm, mps_pos, bm_real, bm_complex, lps_real, lps_complex, bayesnet]
  ranks: 1-12
  purification: 2
  expect: [paper, reference] # what `tnexp check` holds the result against
  # Each cell tries random `starts`, `growths` from each smaller model and `kicks` of its best
  # fit, for `screen` steps each; the winner gets `polish` more. Starts and kicks thin out above
  # rank `taper`. A step is one evaluation of the loss and its gradient.
  search:
    default: {starts: 4, growths: 1, kicks: 10, screen: 80, polish: 150, tolerance: 3e-4, taper: 4}
    hmm: {starts: 16, growths: 2, kicks: 54, screen: 35, taper: 8}
    mps_pos: {starts: 4, growths: 2, kicks: 50, screen: 35, taper: 9}
    bm_real: {starts: 10, growths: 2, kicks: 40, screen: 60}
    bm_complex: {starts: 4, kicks: 10, polish: 400}
    lps_real: {starts: 10, kicks: 20, taper: 3}
    lps_complex: {starts: 3, kicks: 6, screen: 60, polish: 100, taper: 2}

fig3:
  description: "Figure 3: KL against rank on random tensors"
  kind: compression
  shapes: [matrix20, binary8]
  instances: 0-49
  tensor_seed: 0
  models: [mps_real, mps_pos, bm_real, bm_complex, lps_real, lps_complex]
  ranks: 1-19 # binary8 stops at 15
  purification: 2
  expect: [paper, reference]
  # Here `tolerance` and `slack` are shares of the KL. A KL below `near` gets `retries` and `pursuits`.
  search:
    default: {starts: 4, growths: 1, kicks: 0, screen: 2000, polish: 3000, tolerance: 1e-3, near: 1e-3}
    mps_real: {starts: 1}
    mps_pos: {starts: 2, kicks: 8, screen: 100, polish: 1000, retries: 4}
    bm_real: {starts: 1}
    bm_complex: {pursuits: 2}
    lps_real: {starts: 2, kicks: 3, slack: 1, pursuits: 180, near: 1.5e-3}
    lps_complex: {pursuits: 600, near: 2e-3}

fig4_deep:
  extends: fig4
  description: Figure 4 with a far larger search
  expect: [every point]
  search:
    hmm: {starts: 30, growths: 8, kicks: 1300, polish: 1000, taper: 0}
    mps_pos: {starts: 30, growths: 8, kicks: 1500, polish: 1000, taper: 0}
    bm_real: {starts: 40, growths: 4, kicks: 300, polish: 1000, taper: 7}
    bm_complex: {starts: 20, growths: 3, kicks: 80, screen: 120, polish: 2000, tolerance: 1e-4, taper: 6}
    lps_real: {starts: 40, growths: 2, kicks: 100, screen: 100, polish: 600, taper: 4}
    lps_complex: {starts: 16, kicks: 30, screen: 100, polish: 600, tolerance: 1e-4, taper: 4}

fig4_sgd:
  extends: fig4
  description: Figure 4 by the paper's own training, dropping the worse runs early
  trainer: sgd
  ranks: [2, 4, 8, 12]
  protocol: {pilot: 300}
  expect: [near paper]

fig4_trees:
  extends: fig4
  description: Figure 4 on Chow-Liu trees, beside the chains
  topology: [chain, tree]
  expect: []

baselines_pomegranate:
  extends: fig4
  description: Both baselines by pomegranate, beside tnexp from the same start
  engine: pomegranate
  models: [hmm, bayesnet]
  ranks: [2, 4, 8]
  protocol: {hmm_steps: 30}
  expect: []

separations:
  description: The witnesses of Propositions 2 and 4 to 7
  kind: separations
  witnesses: [polygon, prime_sum, distance, prime_modulus, A, B, C, D, E, F]
  sizes: 2-4 # bits on each side of the first four
  models: [mps_real, mps_pos, bm_real, bm_complex, lps_real, lps_complex]
  ranks: 1-12
  search:
    default: {starts: 6, kicks: 6, screen: 500, polish: 3000, tolerance: 1e-3, slack: 1}

generalization:
  description: Training, validation and test NLL against rank, over five splits
  kind: holdout
  datasets: [biofam, lymphography, spect, votes, tumor, flare]
  models: [hmm, mps_pos, bm_real, bm_complex, lps_real, lps_complex, chow_liu, bayesnet]
  ranks: 1-4,6,8,12
  splits: 0-4

correlation_length:
  description: The correlation length of sequences, beside the decay in the data
  kind: correlation_length
  datasets: [two-states, biofam, text] # or paths to files of sequences
  models: [hmm, bm_complex]
  ranks: [2, 4, 8, 16]

tomita:
  description: Whether a Born machine that saw short strings of a grammar writes longer ones
  kind: tomita
  grammars: 3-7
  lengths: [16, 30, 60, 100]

seq2seq:
  description: Cellular automata from input to output, beside a windowed classifier
  kind: seq2seq
  tasks: [rule30, rule110, rule153, rule153-range5, parity,
    rule30-noisy, rule110-noisy, rule153-noisy, rule153-range5-noisy, parity-noisy]

circuit_born:
  description: A generative circuit on bars and stripes, by differential evolution
  kind: circuit_born
  variants: [line, star, all]
  layers: [2, 4]

# Parts of fig4. They share its cells.
mle_biofam: {extends: fig4, datasets: [biofam], description: Figure 4a}
mle_lymphography: {extends: fig4, datasets: [lymphography], description: Figure 4b}
mle_spect: {extends: fig4, datasets: [spect], description: Figure 4c}
mle_votes: {extends: fig4, datasets: [votes], description: Figure 4d}
mle_tumor: {extends: fig4, datasets: [tumor], description: Figure 4e}
mle_flare: {extends: fig4, datasets: [flare], description: Figure 4f}
baselines: {extends: fig4, models: [hmm, bayesnet], description: Figure 4's HMM and Bayesian network}

# These need downloads, and stay out of `make reproduce`.
debd:
  description: Density-estimation benchmarks, beside published values
  kind: density_benchmark
  datasets: [nltcs, msnbc, kdd, plants, baudio, jester, bnetflix, accidents, tretail, pumsb_star,
    dna, kosarek, msweb, book, tmovie, cwebkb, cr52, c20ng, bbc, ad]
  effort: 3

mnist_born:
  description: Born machines on Han et al.'s 1,000 MNIST images, by sweeps
  kind: born_images
  datasets: [han-mnist]
  ranks: [10, 20, 30, 100]
  sweeps: {passes: 140, steps: 2, noise: 2, polish: 100, taper: 10}

bars_stripes:
  description: The bonds that sweeps find for 4 × 4 bars and stripes
  kind: born_images
  datasets: [bars-and-stripes]
  ranks: [4, 8, 32]
  sweeps: {passes: 20, steps: 10, cutoff: 1e-6, polish: 100}

mnist_classifier:
  description: The MPS classifier on MNIST at 14 × 14
  kind: image_classifier
  datasets: [mnist]
  ranks: [5, 10, 20, 40]
  pool: 2 # average 2 × 2 pixels
  shifts: true # also train on each image moved by one pixel, in all eight directions
  classifier: {epochs: 4, noise: 0.05}

fashion_classifier:
  extends: mnist_classifier
  description: The MPS classifier on Fashion-MNIST at 14 × 14
  datasets: [fashion-mnist]
  shifts: false
  classifier: {epochs: 24}

circuit_classifier:
  description: The tree circuit on pairs of digits and of irises, clean and under noise
  kind: circuit_classifier
  variants: [gradient, noisy]
  further: [spsa, shots, refined] # on 0 against 1

classifiers:
  description: All classifiers on both image sets, beside a linear model and a kernel machine
  kind: classifiers
  datasets: [mnist, fashion-mnist]
  only: [linear, kernel, mps, top-tensor, top-mps, tree, snakes, plaquettes, convolution, dense, tt]
  # `pool` averages blocks of pixels. `on` has settings for one data set, and `at_most` the error
  # that `tnexp check` allows there. `seconds` only orders the work.
  variants:
    linear: {model: linear, settings: {alpha: 10, max_iter: 300}, seconds: 30}
    kernel: {model: kernel, pool: 2, settings: {C: 10}, seconds: 120}
    mps: {model: mps, pool: 2, settings: {rank: 20, epochs: 24}}
    top-tensor:
      model: tree_features
      pool: 2
      settings: {rank: 100, top: {epochs: 20}}
      seconds: 150
    top-mps:
      model: tree_features
      settings: {rank: 24, layers: 4, prior: 0.5, top: {rank: 28, noise: 0.08, epochs: 24}}
      at_most: {mnist: 0.02, fashion-mnist: 0.11}
      seconds: 150
    tree:
      model: tree
      settings: {rank: 40, cutoff: 0.003, dropout: 0.01, noise: 0.03, shift: 1, epochs: 20}
      on: {fashion-mnist: {mirror: true, epochs: 70}}
      at_most: {fashion-mnist: 0.097}
      seconds: 600
    snakes:
      model: string_bond
      pool: 2
      settings: {rank: 20, noise: 0.07, epochs: 15}
      on: {fashion-mnist: {mirror: true, epochs: 45}}
      at_most: {fashion-mnist: 0.108}
      seconds: 200
    plaquettes:
      model: string_bond
      pool: 2
      settings: {front: plaquettes, channels: 3, dropout: 0.05, noise: 0.05, epochs: 15}
      on: {fashion-mnist: {mirror: true}}
    convolution:
      model: string_bond
      settings: {front: convolution, rank: 8, channels: 20, dropout: 0.2, noise: 0, shift: 1, epochs: 8}
      on: {fashion-mnist: {mirror: true, epochs: 32}}
      at_most: {fashion-mnist: 0.077}
      seconds: 400
    dense: {model: perceptron, settings: {shift: 1, epochs: 20}, seconds: 40}
    tt:
      model: perceptron
      settings:
        first: {rank: 10, in_modes: [4, 7, 4, 7]}
        second: {rank: 6, out_modes: [1, 5, 2, 1]}
        rate: 0.02
        shift: 1
        epochs: 20
      at_most: {mnist: 0.018}
      seconds: 180
    tt-small:
      model: perceptron
      settings:
        first: {rank: 6, in_modes: [4, 7, 4, 7]}
        second: {rank: 3, out_modes: [1, 5, 2, 1]}
        rate: 0.03
        shift: 1
        epochs: 45
      at_most: {mnist: 0.018}
      seconds: 240
    tt-wide:
      model: perceptron
      settings:
        hidden: 262144
        first: {rank: 4, in_modes: [4, 7, 4, 7, 1, 1], out_modes: [8, 8, 8, 8, 8, 8]}
        second: {rank: 8, in_modes: [8, 8, 8, 8, 8, 8], out_modes: [1, 1, 1, 1, 2, 5]}
        rate: 0.01
        epochs: 0.4
      at_most: {mnist: 0.1}
      seconds: 300

# Parts of classifiers. They share its cells.
tree_features:
  extends: classifiers
  description: Coarse-graining without labels, under a top tensor or an MPS
  only: [top-tensor, top-mps]
tree_classifier: {extends: classifiers, only: [tree], description: A trained tree and its layers}
string_bond:
  extends: classifiers
  description: String-bond states on pixels, plaquettes or a convolution
  only: [snakes, plaquettes, convolution]
tt_layer:
  extends: classifiers
  description: A network whose matrices are tensor trains, beside the dense one
  datasets: [mnist]
  only: [dense, tt, tt-small, tt-wide]
