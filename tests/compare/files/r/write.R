# Writes the files beside it: Rscript write.R. Needs coda, posterior and jsonlite.
# Draw i of chain k of variable j is 100 j + 10 k + i + 0.5, so a misplaced value shows.
library(coda)
library(posterior)

names <- c("mu", "B[1,1]", "B[2,1]", "B[1,2]", "B[2,2]", "B[1,3]", "B[2,3]")
a <- outer(outer(1:8 + 0.5, 10 * 1:2, "+"), 100 * 1:7, "+")
saveRDS(a, "array_bare.rds")
dimnames(a) <- list(NULL, NULL, names)
saveRDS(a, "array.rds", compress = "xz")

chains <- mcmc.list(lapply(1:2, function(k) mcmc(a[, k, ], start = 101, thin = 5)))
saveRDS(chains, "mcmc_list.rds")
saveRDS(as.array(chains), "coda_array.rds", compress = "bzip2")
saveRDS(as.matrix(chains, chains = TRUE, iters = TRUE), "coda_matrix.rds", version = 2)
saveRDS(mcmc(a[, 1, 1]), "mcmc_vector.rds")

draws <- weight_draws(as_draws_array(a), -(1:16) / 4, log = TRUE)
saveRDS(draws, "draws_array.rds")
saveRDS(as_draws_matrix(draws), "draws_matrix.rds")
saveRDS(as_draws_df(draws)[16:1, ], "draws_df.rds")
saveRDS(as_draws_list(draws), "draws_list.rds")
saveRDS(as_draws_rvars(draws), "draws_rvars.rds")

one <- function(k) list(mu = a[, k, 1], B = array(a[, k, -1], c(8, 2, 3)), rate = 0.4, by = "me")
saveRDS(lapply(1:2, one), "lists.rds")
frame <- data.frame(chain = gl(2, 8, labels = c("a", "b")), apply(a, 3, c), check.names = FALSE)
saveRDS(frame, "frame.rds")
saveRDS(a[, 1, 1], "vector.rds", compress = FALSE)
saveRDS(unname(a[, 1, 1:3]), "matrix.rds", ascii = TRUE, compress = FALSE)
saveRDS(t(unname(a[, 1, 1:3])), "transposed.rds")
saveRDS(lapply(1:8, function(i) a[i, 1, 1:2]), "states.rds")
missing <- data.frame(c(1.5, NA, Inf), c(4L, NA, 1L), c(TRUE, NA, FALSE))
saveRDS(setNames(missing, c("\u03c3", "count", "flag")), "missing.rds")
saveRDS(structure(list(fit = 1:3), class = "brmsfit"), "fitted.rds")

mu <- a[, 1, 1]
beta <- unname(a[, 1, 2:3])
y <- c(0.3, 1.2, 0.8)
update <- compiler::cmpfun(function(x) x + 1)
save(chains, y, update, file = "one_fit.RData")
save(chains, draws, file = "two_fits.rda", compress = "xz")
set.seed(1)
save(mu, beta, y, update, .Random.seed, file = "workspace.RData")

tau <- a[, 1, 4]
for (name in c("mu", "tau", "beta")) write.csv(get(name), paste0(name, ".csv"))
jsonlite::write_json(unname(unclass(as_draws_list(a))), "chains.json")
