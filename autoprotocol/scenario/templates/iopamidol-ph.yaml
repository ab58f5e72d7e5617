# Iopamidol phantom at 7 T: pH and concentration, where one pH sets three exchange rates.
# A number is fixed, [low, high] is a range, and arithmetic on names is a formula.
# Values marked "assumed" are our own starting points, not measurements: put in yours.
#
# [1] The tubes of Li, Cardenas-Rodriguez and Pagel's acido_CEST_Machine_Learning data set:
#     pH 6.2 to 7.3 and 5 to 50 mM, at 37 C and 300.3 MHz.
scanner:
  frequency_mhz: 300.3             # [1]
variables:                         # formulas can read these, and any of them can be estimated
  ph: [6.2, 7.4]                   # [1]
  agent_mm: [5, 50]                # [1]
  hydroxide: 10 ** (ph - 6.8)      # relative to pH 6.8; base-catalysed exchange is proportional to it
tissue:
  water: {t1_s: [2.5, 4.0], t2_s: [0.5, 1.5]}   # assumed
  pools:                           # all assumed. The pH is only as true as these rates: calibrate them
    amide_a:
      shift_ppm: 4.2
      concentration_mm: agent_mm
      protons: 2
      k_hz: 300 * hydroxide
      t1_s: 2.8
      t2_s: 0.04
    amide_b:
      shift_ppm: 5.5
      concentration_mm: agent_mm
      protons: 1
      k_hz: 900 * hydroxide
      t1_s: 2.8
      t2_s: 0.04
    hydroxyl:                      # fast exchange near water, which shortens water's T2
      shift_ppm: 0.8
      concentration_mm: agent_mm
      protons: 5
      k_hz: 1000 + 1500 * hydroxide
      t1_s: 2.8
      t2_s: 0.04
field:                             # assumed: a well-shimmed phantom in a volume coil
  b0_shift_ppm: [-0.1, 0.1]
  b1_scale: [0.95, 1.05]
estimate: [ph, agent_mm]           # every other range is a nuisance
noise: 0.003                       # assumed; sd divided by the signal of a fully relaxed 90 degree image
schedule:                          # assumed; a range is learned for each image; a number is held
  images: 20
  max_time_s: 100
  max_b1_rms_ut: 3
  b1_ut: [0, 6]
  tsat_s: [0.2, 6]
  offset_ppm: [-8, 8]
  flip_deg: [10, 90]
  trec_s: [0.5, 10]                # from the end of saturation to the start of the next
