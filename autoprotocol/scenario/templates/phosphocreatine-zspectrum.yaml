# Muscle at 3 T: phosphocreatine, its exchange rate, B0 and B1 from one Z-spectrum.
# A number is fixed and [low, high] is a range. Every key carries its unit.
# Values marked "assumed" are our own starting points, not measurements: put in yours.
# A Z-spectrum is a schedule with every value held, so `optimize` only trains the network. Give a
# value a range to have it learned.
#
# [1] Chen et al., Nat Commun 2020, doi:10.1038/s41467-020-14874-0 (ANNCEST).
scanner:
  frequency_mhz: 127.73            # 3 T, as in [1]. A Siemens "3 T" is 123.25
tissue:
  water: {t1_s: [1.2, 1.6], t2_s: [0.025, 0.04]}   # assumed
  pools:
    pcr:
      shift_ppm: 2.5               # [1]
      concentration_mm: [10, 80]   # assumed
      protons: 1                   # of that line
      k_hz: [50, 300]              # assumed; from the pool to water
      t1_s: 1.4                    # assumed
      t2_s: 0.02                   # assumed
    mt:                            # assumed: the background under the peak
      lineshape: super-lorentzian
      shift_ppm: 0
      f: [0.04, 0.1]
      k_hz: 50
      t1_s: 1.0
      t2_s: 9e-6
field:                             # assumed
  b0_shift_ppm: [-0.3, 0.3]
  b1_scale: [0.8, 1.2]
estimate: [pcr.concentration_mm, pcr.k_hz, field.b0_shift_ppm, field.b1_scale]
m0: known                          # give an unsaturated, fully relaxed image: --m0 FILE or --m0-first
noise: 0.001                       # assumed; sd over the signal of that image
schedule:                          # assumed, in the 90 s of [1]
  images: 45
  max_time_s: 90
  b1_ut: 0.4
  tsat_s: 1.2
  offset_ppm:                      # the points around water give B0 and B1
    values: [-2, -1.2, -0.7, -0.35, 0.35, 0.7, 1.2, 1.6, 1.65, 1.7, 1.75, 1.8, 1.85, 1.9, 1.95, 2,
             2.05, 2.1, 2.15, 2.2, 2.25, 2.3, 2.35, 2.4, 2.45, 2.5, 2.55, 2.6, 2.65, 2.7, 2.75,
             2.8, 2.85, 2.9, 2.95, 3, 3.05, 3.1, 3.15, 3.2, 3.25, 3.3, 3.35, 3.4, 3.45]
  flip_deg: 90
  trec_s: 0.8                      # from the end of saturation to the start of the next
