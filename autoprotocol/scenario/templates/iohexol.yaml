# Iohexol phantom at 9.4 T: amide concentration and exchange rate, beside its hydroxyl protons.
# A number is fixed and [low, high] is a range. Every key carries its unit.
# Values marked "assumed" are our own starting points, not measurements: put in yours.
#
# [1] The iohexol phantom of Huemer et al., Magn Reson Med 2025, doi:10.5281/zenodo.17244380,
#     whose amide line is at 4.2 to 4.3 ppm.
# [2] The aqueous phantom simulated in github.com/momentum-laboratory/molecular-mrf.
scanner:
  b0_t: 9.4                        # or frequency_mhz, as the scanner shows it
tissue:
  water: {t1_s: [2.5, 3.3], t2_s: [0.6, 1.2]}   # [2]
  pools:
    amide:
      shift_ppm: [4.2, 4.3]        # [1]
      concentration_mm: [10, 100]  # assumed
      protons: 2                   # the molecule's two N-H groups
      k_hz: [50, 1500]             # assumed; it rises steeply with pH and temperature
      t1_s: 2.8                    # [2]
      t2_s: [0.01, 0.06]           # [2] has 0.04; a range, because it is rarely known
    hydroxyl:                      # fast exchange near water, which shortens water's T2
      shift_ppm: 0.8               # assumed, as is the rest of this pool
      concentration_mm: [10, 100]
      protons: 6                   # the molecule's six O-H groups
      k_hz: [500, 5000]
      t1_s: 2.8
      t2_s: 0.04
field:                             # assumed: a well-shimmed phantom in a volume coil
  b0_shift_ppm: [-0.1, 0.1]
  b1_scale: [0.95, 1.05]
estimate: [amide.concentration_mm, amide.k_hz]   # every other range is a nuisance
noise: 0.003                       # assumed; sd over the signal of a fully relaxed 90 degree image
schedule:                          # assumed; a range is learned for each image; a number is held
  images: 20
  max_time_s: 100
  max_b1_rms_ut: 3
  b1_ut: [0, 6]
  tsat_s: [0.2, 6]
  offset_ppm: [-8, 8]
  flip_deg: [10, 90]
  trec_s: [0.5, 10]                # from the end of saturation to the start of the next
