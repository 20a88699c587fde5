import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest"
import { guardWallet } from "../../hosts/library/x402.ts"
import { NETWORK, startChain } from "./anvil.ts"
import { startSeller } from "./anvil-seller.ts"
import { startNode } from "./hosts.ts"

/** A chain and a Node server for one test file. `shopper` gives a test its own key, budget, wallet and seller. */
export const useWalletRig = () => {
  const rig = {
    shopper: async ({ limit = 10, offer, server = rig.server, ...options } = {}) => {
      const [agent, buyer, seller] = await Promise.all([
        server.agent({ limit }),
        rig.chain.buyer(),
        startSeller(rig.chain, offer),
      ])
      onTestFinished(seller.stop)
      const signTypedData = vi.fn(buyer.signTypedData)
      const guard = (more) =>
        guardWallet({
          account: { ...buyer, signTypedData },
          gate: { url: server.url, key: agent.key },
          rpcUrls: { [NETWORK]: rig.chain.url },
          ...options,
          ...more,
        })
      const pendingActions = async () =>
        (await server.owner("GET", "/actions?status=pending")).data.filter(({ key_id }) => key_id === agent.id)
      return {
        agent,
        buyer,
        seller,
        guard,
        wallet: guard(),
        /** How often the real key was used. */
        signed: () => signTypedData.mock.calls.length,
        /** Atomic units that have left the wallet. */
        paid: async () => 100_000_000 - (await rig.chain.balanceOf(buyer.address)),
        counted: async () => {
          const { spent, held } = await server.owner("GET", `/budgets/${agent.budget.id}`)
          return { spent, held }
        },
        spends: async () =>
          (await server.owner("GET", "/spends?limit=200")).data.filter(({ key_id }) => key_id === agent.id),
        pendingAction: () =>
          vi.waitFor(async () => {
            const actions = await pendingActions()
            expect(actions).toHaveLength(1)
            return actions[0]
          }, 30_000),
      }
    },
  }
  beforeAll(async () => {
    rig.chain = await startChain()
    rig.server = await startNode()
  }, 180_000)
  afterAll(() => Promise.all([rig.chain.stop(), rig.server.stop()]))
  return rig
}

/** The error that a promise must end in. */
export const failureOf = (promise) =>
  promise.then(
    () => expect.unreachable("it should have been refused"),
    (error) => error,
  )
